"""Whether the agent, the judge or the mix moved the scores, and JudgeDrift."""

import pytest

from tests.support.traffic import Traffic
from trimtab.processors.drift.attribution import Parts, Shift

SEEDS = range(3)


class TestCause:
    def cause(self, traffic):
        return traffic.alerts("ScoreDrift")[-1].evidence["cause"]

    @pytest.mark.parametrize("seed", SEEDS)
    @pytest.mark.parametrize(
        ("agent", "judge", "cause"),
        [(0, -0.12, "judge"), (-0.12, 0, "agent"), (-0.12, -0.12, "judge+agent")],
    )
    def test_anchors_tell_the_judge_from_the_agent(self, seed, agent, judge, cause):
        traffic = Traffic(seed=seed).scores(8, 0.8, anchors=0)
        traffic.scores(3, 0.8 + agent + judge, anchors=judge)
        assert self.cause(traffic) == cause
        assert traffic.states("JudgeDrift") == ["firing"] * bool(judge)
        split = traffic.report().drift[0].split
        assert split.judge.low < judge < split.judge.high
        assert split.agent.low < agent < split.agent.high

    @pytest.mark.parametrize("seed", SEEDS)
    @pytest.mark.parametrize("anchors", [None, 0])
    def test_a_shift_in_the_mix_alone_is_called_mix(self, seed, anchors):
        traffic = Traffic(seed=seed)
        traffic.scores(8, {"faq": (0.9, 0.85), "refunds": (0.1, 0.55)}, anchors=anchors)
        traffic.scores(3, {"faq": (0.5, 0.85), "refunds": (0.5, 0.55)}, anchors=anchors)
        assert self.cause(traffic) == "mix"
        assert "segment refunds went from" in traffic.report().alerts[0].summary

    def test_a_part_that_hovers_at_significance_does_not_flip_the_cause(self):
        judge, causes = Shift(-0.15, 0.005), ["unknown"]
        for agent in [-0.01, -0.03, -0.01, -0.035, -0.02, -0.06, -0.03, -0.06]:
            total = Shift(judge.size + agent, 0.009)
            causes.append(Parts(total, Shift(0), total, judge).cause(causes[-1]))
        assert causes[1:] == ["judge"] * 5 + ["judge+agent"] * 3

    def test_a_new_segment_is_mix(self):
        traffic = Traffic().scores(8, {"faq": (1, 0.85)})
        traffic.scores(3, {"faq": (0.6, 0.85), "legal": (0.4, 0.5)})
        assert self.cause(traffic) == "mix"

    def test_a_fall_within_one_segment_is_not_mix_and_names_the_segment(self):
        traffic = Traffic().scores(8, {"faq": (0.5, 0.8), "refunds": (0.5, 0.8)}, anchors=0)
        traffic.scores(3, {"faq": (0.5, 0.8), "refunds": (0.5, 0.5)}, anchors=0)
        assert self.cause(traffic) == "agent"
        assert traffic.report().alerts[0].evidence["segments"][0]["segment"] == "refunds"

    def test_anchors_that_stopped_before_the_onset_prove_nothing(self):
        traffic = Traffic().scores(8, 0.8, anchors=0).scores(1, 0.8).scores(2, 0.6)
        assert self.cause(traffic) == "unknown"


class TestJudge:
    def test_anchors_stay_out_of_live_scores_and_catch_a_masked_change(self):
        traffic = Traffic().scores(4, 0.8, anchors=0, judge_version="j1")
        traffic.scores(2, 0.8, anchors=0.1, judge_version="j2")
        (ticket,) = traffic.alerts("JudgeDrift")
        assert "check judge version j2" in ticket.summary
        assert not traffic.alerts("ScoreDrift")
        readings = traffic.partition.agents["a"].readings
        assert readings.drifting_judges == ["default"]
        assert readings.judge_shifts["quality"]["default"] == pytest.approx(0.1, abs=0.025)
        traffic.scores(2, 0.8, anchors=0)
        assert traffic.states("JudgeDrift") == ["firing", "resolved"]
        assert readings.drifting_judges == []

    def test_accepting_the_judge_recalibrates_it_and_later_blame_is_right(self):
        traffic = Traffic().scores(8, 0.8, anchors=0).scores(2, 0.68, anchors=-0.12)
        assert traffic.command("accept", judge="default")[-1].applied
        traffic.scores(6, 0.68, anchors=-0.12)
        assert traffic.report().alerts == []
        readings = traffic.partition.agents["a"].readings
        assert readings.judge_offsets["quality"]["default"] == pytest.approx(-0.12, abs=0.025)
        assert readings.baseline_means["quality"]["default"] == pytest.approx(0.8, abs=0.03)
        traffic.scores(2, 0.45, anchors=-0.12)
        assert traffic.report().drift[0].cause == "agent"

    def test_accepting_the_judge_does_not_excuse_the_agent(self):
        traffic = Traffic().scores(8, 0.8, anchors=0).scores(2, 0.5, anchors=-0.15)
        traffic.command("accept", judge="default")
        traffic.scores(3, 0.5, anchors=-0.15)
        (alert,) = traffic.report().alerts
        assert alert.evidence["cause"] == "judge+agent"

    def test_a_plain_accept_leaves_the_judge_in_doubt(self):
        traffic = Traffic().scores(8, 0.8, anchors=0).scores(2, 0.68, anchors=-0.12)
        traffic.command("accept")
        assert [alert.name for alert in traffic.report().alerts] == ["JudgeDrift"]
        traffic.scores(6, 0.68, anchors=-0.12).scores(2, 0.45, anchors=-0.12)
        assert traffic.report().drift[0].cause == "agent"

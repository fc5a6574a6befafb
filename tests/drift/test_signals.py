import numpy as np
import pytest

from tests.support.engine import DAY, HOUR, START
from tests.support.traffic import Traffic
from trimtab.processors.signals.outages import Outages
from trimtab.processors.signals.rate import Failure, Rate


def calls(traffic, n, failing, kind="call", error="rate_limit", **fields):
    for index, failed in enumerate(traffic.rng.random(n) < failing):
        traffic.send(kind, error=error if failed else None, trace=f"t{index}", after=5, **fields)
    return traffic


def hours(traffic, length, failing):
    """At 60 calls an hour."""
    for failed in traffic.rng.random(round(60 * length)) < failing:
        traffic.send(
            "call", error="retryable" if failed else None, trace=f"{traffic.now}", after=60
        )
    return traffic


def told(traffic, name="ErrorRateHigh"):
    return [(alert.state, alert.severity) for alert in traffic.alerts(name)]


class TestHabit:
    def test_a_small_lasting_rise_is_a_ticket_and_an_outage_raises_it_to_a_page(self):
        traffic = hours(hours(Traffic(), 72, 0.01), 12, 0.14)
        assert told(traffic) == [("firing", "ticket")]
        assert told(hours(traffic, 0.5, 1))[1:] == [("resolved", "ticket"), ("firing", "page")]
        assert traffic.alerts("ErrorRateHigh")[-1].evidence["current_mean"] > 0.7

    def test_an_outage_that_deepens_is_told_again(self):
        traffic = hours(hours(Traffic(), 72, 0.01), 12, 0.35)
        assert told(traffic)[-1] == ("firing", "page")
        before = len(told(traffic))
        (worse,) = hours(traffic, 1, 1).alerts("ErrorRateHigh")[before:]
        assert (worse.severity, worse.evidence["worsened"]) == ("page", 1)
        assert worse.evidence["deepened"]["mean"] > 0.85

    def test_relapses_are_one_incident_which_ends_a_day_after_the_last(self):
        traffic = hours(hours(hours(Traffic(), 72, 0.01), 1, 0.9), 30, 0.01)
        assert told(traffic) == [("firing", "page"), ("resolved", "page")]
        for _ in range(3):
            hours(hours(traffic, 1, 0.9), 10, 0.01)
            traffic.restart()
        (held,) = traffic.report().alerts
        assert "until it eased at" in held.summary
        assert told(hours(traffic, 16, 0.01))[2:] == [("firing", "page"), ("resolved", "page")]
        for trace in traffic.alerts("ErrorRateHigh")[-1].evidence["traces"]:
            assert float(trace) <= held.evidence["eased"] < traffic.now - 24 * HOUR

    def test_accept_closes_an_outage_that_has_eased_and_keeps_the_baseline(self):
        traffic = hours(Traffic(), 72, 0.01)
        for _ in range(2):
            hours(hours(traffic, 1, 0.9), 8, 0.01)
        assert "its outage is closed" in traffic.command("accept")[-1].result
        assert not traffic.report().alerts
        assert traffic.report().signals.errors["calls"].baseline.n > 2_000

    @pytest.mark.parametrize("spell_hours", [6, 24])
    def test_flakiness_that_recurs_or_lasts_becomes_the_habit(self, spell_hours):
        rate, rng, firing = Rate(), np.random.default_rng(0), []
        for minute in range(0, 50 * 1_440, 2):
            ts, flaky = START + 60 * minute, minute > 10 * 1_440 and minute // 60 % 24 < spell_hours
            failed = rng.random() < 0.01 + flaky * 1.2 / (spell_hours + 4)
            rate.count(ts, Failure(ts, None, None, None) if failed else None, may_fail=False)
            firing.append(rate.monitor.incident is not None)
            assert rate.outages.current is None
        assert any(firing)
        assert np.mean(firing[-7 * 720 :]) < 0.05
        assert rate.monitor.baseline.mean > 0.03

    def test_five_minutes_of_flakiness_are_quiet_however_busy_the_agent(self):
        traffic = hours(Traffic(), 72, 0.005)
        for failed in traffic.rng.random(3_000) < 0.15:
            traffic.send("call", error="retryable" if failed else None, after=0.1)
        assert not told(hours(traffic, 6, 0.005))

    def test_a_page_that_was_open_in_format_1_stays_one_page(self):
        traffic = hours(hours(Traffic(), 48, 0.01), 1, 0.9)
        rate = next(
            p for p in traffic.partition.agents["a"].processors if p.key == "errors"
        ).state.rates["calls"]
        rate.outages, rate.monitor.habitual = Outages(), False
        assert told(hours(hours(traffic, 1, 0.9), 6, 0)) == [
            ("firing", "page"),
            ("resolved", "page"),
        ]


class TestErrors:
    @pytest.mark.parametrize("seed", range(3))
    @pytest.mark.parametrize(
        ("kind", "fields"), [("call", {"model": "m"}), ("tool", {"tool": "m"}), ("turn", {})]
    )
    def test_a_rise_is_one_page_and_one_resolve(self, seed, kind, fields):
        traffic = Traffic(seed=seed)
        for n, failing in (1_000, 0.02), (200, 0.4), (600, 0.02):
            calls(traffic, n, failing, kind, **fields)
        page, resolve = traffic.alerts("ErrorRateHigh")
        assert (page.severity, page.labels["metric"]) == ("page", f"{kind}s")
        assert resolve.state == "resolved"
        assert "rate_limit" + " in m" * bool(fields) + ": lower the traffic" in page.summary
        assert page.evidence["traces"]
        assert traffic.report().signals.errors[f"{kind}s"].baseline.mean < 0.04

    def test_a_total_outage_leaves_the_baseline_as_it_was(self):
        traffic = calls(calls(calls(Traffic(), 2_000, 0.01), 100, 1), 300, 0.01)
        assert traffic.states("ErrorRateHigh") == ["firing", "resolved"]
        assert traffic.report().signals.errors["calls"].baseline.n >= 1_000

    @pytest.mark.parametrize("kind", ["call", "turn"])
    def test_cancellations_neither_page_nor_hide_an_outage(self, kind):
        traffic = calls(Traffic(), 500, 0, kind, cancelled=True)
        assert not traffic.alerts("ErrorRateHigh")
        for _ in range(50):
            calls(calls(traffic, 1, 1, kind), 4, 0, kind, cancelled=True)
        assert traffic.states("ErrorRateHigh") == ["firing"]

    def test_a_steady_rate_and_one_retried_request_are_quiet(self):
        assert not calls(Traffic(), 3_000, 0.15).alerts("ErrorRateHigh")
        traffic = calls(calls(calls(Traffic(), 3_000, 0), 6, 1), 500, 0)
        assert not traffic.alerts("ErrorRateHigh")

    @pytest.mark.parametrize(("gap", "trace"), [(20, "stuck"), (0.1, None)])
    def test_one_failing_task_and_a_blip_are_quiet(self, gap, trace):
        traffic = calls(Traffic(), 3_000, 0.02)
        for _ in range(14):
            traffic.send("call", error="retryable", trace=trace, after=gap)
        assert not calls(traffic, 500, 0.02).alerts("ErrorRateHigh")

    def test_pauses_for_approval_are_not_errors(self):
        traffic = calls(Traffic(), 300, 0, "tool", tool="refund")
        calls(traffic, 100, 1, "tool", "permission", tool="refund", status="paused")
        assert not traffic.alerts("ErrorRateHigh")

    def test_an_agent_that_is_broken_from_the_start_pages_and_does_not_learn_the_fault(self):
        traffic = calls(Traffic(), 400, 1, error="permission")
        assert "check its credentials" in traffic.alerts("ErrorRateHigh")[0].summary
        calls(calls(traffic, 600, 0), 100, 0.4)
        assert traffic.states("ErrorRateHigh") == ["firing", "resolved", "firing"]

    @pytest.mark.parametrize("failing", [0.35, 0.9])
    def test_accept(self, failing):
        traffic = calls(calls(Traffic(), 1_000, 0.01), 300, failing)
        traffic.restart()
        assert traffic.command("accept")[-1].applied
        assert calls(traffic, 500, failing).states("ErrorRateHigh") == ["firing", "resolved"]


class TestOutcomes:
    def tasks(self, traffic, days, score, success):
        for _ in range(days * 200):
            traffic.scores(1 / 200, score)
            won = bool(traffic.rng.random() < success)
            traffic.send("outcome", success=won, trace=f"{'won' if won else 'lost'}{traffic.sent}")
        return traffic

    @pytest.mark.parametrize("pleased", [0.8, 0.9])
    def test_outcomes_fall_while_scores_hold(self, pleased):
        traffic = self.tasks(self.tasks(Traffic(), 8, 0.8, 0.8), 3, pleased, 0.45)
        (ticket,) = traffic.alerts("OutcomeGap")
        assert ticket.severity == "ticket"
        assert {trace[:4] for trace in ticket.evidence["traces"]} == {"lost"}
        traffic.restart()
        assert self.tasks(traffic, 3, 0.8, 0.8).states("OutcomeGap") == ["firing", "resolved"]

    def unjudged(self, traffic, days, success):
        for won in traffic.rng.random(round(days * 200)) < success:
            traffic.send("outcome", success=bool(won), trace=f"{won}{traffic.now}", after=DAY / 200)
        return traffic

    @pytest.mark.parametrize("judged_until_now", [False, True])
    def test_a_collapse_pages_when_no_judge_speaks(self, judged_until_now):
        traffic = Traffic()
        self.tasks(traffic, 8, 0.8, 0.8) if judged_until_now else self.unjudged(traffic, 8, 0.8)
        (page,) = self.unjudged(traffic, 0.5, 0.1).alerts("OutcomeGap")
        assert page.severity == "page"
        assert {trace[:5] for trace in page.evidence["traces"]} == {"False"}
        assert self.unjudged(traffic, 2, 0.8).states("OutcomeGap") == ["firing", "resolved"]

    def test_a_ticket_becomes_a_page_when_outcomes_fall_further(self):
        traffic = self.tasks(self.tasks(Traffic(), 8, 0.8, 0.9), 3, 0.8, 0.65)
        assert told(traffic, "OutcomeGap") == [("firing", "ticket")]
        assert told(self.tasks(traffic, 1, 0.8, 0.1), "OutcomeGap")[-1] == ("firing", "page")

    def test_a_fall_that_the_judge_sees_is_no_gap(self):
        traffic = self.tasks(self.tasks(Traffic(), 8, 0.8, 0.8), 3, 0.6, 0.45)
        assert traffic.report().signals.outcomes.state == "fell"
        assert [alert.name for alert in traffic.report().alerts] == ["ScoreDrift"]


class TestDepth:
    def talk(self, traffic, conversations, fall):
        for talk in range(conversations):
            mood = traffic.rng.normal(0.75, 0.06)
            for index in range(1, traffic.rng.integers(2, 20)):
                turn = f"{traffic.now}"
                traffic.send("turn", id=turn, index=index, after=DAY / 2_000)
                traffic.score(traffic.draw(mood - fall * (index >= 9)), turn=turn, trace=f"c{talk}")
        return traffic

    def test_a_fall_with_depth_is_placed_and_reported_by_turn(self):
        traffic = self.talk(Traffic(), 150, 0.25)
        (ticket,) = [alert for alert in traffic.report().alerts if alert.name == "DepthDecay"]
        assert ticket.evidence["from_turn"] == 9
        means = {d.first: d.mean for d in traffic.report().signals.by_turn["quality"]["default"]}
        assert (means[1], means[9]) == pytest.approx((0.75, 0.5), abs=0.04)
        assert self.talk(traffic, 450, 0).states("DepthDecay") == ["firing", "resolved"]

    def test_level_conversations_are_quiet(self):
        assert not self.talk(Traffic(), 400, 0).alerts("DepthDecay")

    def test_accept(self):
        traffic = self.talk(Traffic(), 150, 0.25)
        traffic.command("accept", alert="DepthDecay")
        assert self.talk(traffic, 150, 0.25).states("DepthDecay") == ["firing", "resolved"]


class TestTurnsBesideCalls:
    @staticmethod
    def tasks(traffic, n, turn_error=None, **call):
        for _ in range(n):
            trace = f"{traffic.now}"
            traffic.send("call", trace=trace, after=5, **call)
            traffic.send("turn", trace=trace, error=turn_error, after=1)
        return [(each.labels["metric"], each.severity) for each in traffic.report().alerts]

    @pytest.mark.parametrize(
        ("call", "metric"),
        [({}, "turns"), ({"cancelled": True}, "turns"), ({"error": "retryable"}, "calls")],
    )
    def test_an_outage_pages_once_whether_or_not_its_calls_fail(self, call, metric):
        traffic = Traffic()
        assert self.tasks(traffic, 400) == []
        assert self.tasks(traffic, 60, "retryable", **call) == [(metric, "page")]
        assert self.tasks(traffic, 400) == []

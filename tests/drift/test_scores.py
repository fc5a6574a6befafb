"""When ScoreDrift fires and what it says, through the engine."""

import msgspec
import numpy as np
import pytest

from tests.support.engine import DAY, HOUR, START
from tests.support.traffic import Traffic
from trimtab import Engine
from trimtab.processors.drift.sources import Sittings

SEEDS = range(3)


def test_a_fall_is_one_page_with_example_traces_and_then_one_resolve():
    traffic = Traffic({"defaults": {"trace_url": "https://viewer.example/t/{trace}"}})
    traffic.scores(10, 0.9).scores(1, 0.5).scores(2, 0.9)
    page, resolve = traffic.alerts("ScoreDrift")
    assert (page.state, page.severity, resolve.state) == ("firing", "page", "resolved")
    assert page.labels.items() >= {("metric", "quality"), ("judge", "default")}
    found = page.evidence
    assert found["onset"] == pytest.approx(START + 10 * DAY, abs=HOUR)
    assert found["baseline_mean"] == pytest.approx(0.9, abs=0.01)
    assert found["cause"] == "unknown"
    assert found["ks"] > 0.5
    assert all(int(trace[1:]) > 1_995 for trace in found["traces"])
    assert found["links"][0].endswith(found["traces"][0])
    assert "fell from 0.90 to" in page.summary
    assert ". " not in page.summary


def test_a_rise_is_a_ticket():
    traffic = Traffic().scores(10, 0.6).scores(1, 0.85)
    assert [alert.severity for alert in traffic.alerts("ScoreDrift")] == ["ticket"]


def test_perfect_scores_are_quiet_until_half_fail():
    traffic = Traffic()
    for index in range(1_550):
        traffic.score(1.0 if index < 1_500 else index % 2, after=DAY / 50)
        assert index >= 1_500 or not traffic.alerts("ScoreDrift")
    assert traffic.states("ScoreDrift") == ["firing"]
    figures = msgspec.to_builtins([traffic.report(), traffic.outputs])
    assert "nan" not in repr(figures) and "inf" not in repr(figures)


@pytest.mark.parametrize("seed", SEEDS)
def test_unchanged_ratings_at_twenty_a_day_are_quiet(seed):
    traffic = Traffic(seed=seed)
    for rating in traffic.rng.choice([1, 2, 3, 4, 5], 1_200, p=[0.03, 0.05, 0.12, 0.35, 0.45]):
        traffic.score(int(rating), scale=[1, 5], after=DAY / 20)
    assert not traffic.alerts("ScoreDrift")
    assert traffic.report().drift[0].maturity == 1


def test_healthy_scores_two_hours_late_are_quiet_and_count():
    traffic = Traffic({"defaults": {"floor": 0.7}})
    for index in range(1_000):
        traffic.score(traffic.draw(0.85), ts=traffic.now - 2 * HOUR * (index % 2), after=400)
    traffic.wait(30)
    assert not traffic.alerts("ScoreDrift") + traffic.alerts("QualityLow")
    assert traffic.report().counts.scores == 1_000
    assert traffic.report().drift[0].baseline.n > 550  # the newest quarter is held back


def test_one_failure_in_an_empty_window_does_nothing():
    traffic = Traffic({"defaults": {"floor": 0.7}}).scores(3, 0.9)
    traffic.score(0, after=9 * DAY)
    traffic.wait(30)
    assert not traffic.alerts("ScoreDrift") + traffic.alerts("QualityLow") + traffic.actions


def test_backfilled_history_pages_only_for_what_still_holds():
    traffic = Traffic()
    for hour in range(-20 * 24, 0):
        mean = 0.4 if -12 * 24 < hour < -11 * 24 or hour > -24 else 0.85
        for minute in range(0, 60, 10):
            traffic.score(traffic.draw(mean), ts=START + hour * HOUR + minute * 60)
    traffic.wait(30)
    (page,) = traffic.alerts("ScoreDrift")
    assert page.evidence["onset"] == pytest.approx(START - DAY, abs=2 * HOUR)
    assert page.evidence["baseline_mean"] == pytest.approx(0.85, abs=0.01)


def test_repeats_and_impossible_times_do_not_reach_the_baseline():
    traffic = Traffic().scores(2, 0.9)
    traffic.score(0.1, turn="once", id="first")
    before = traffic.report().drift
    for index in range(100):
        traffic.score(0.1, turn="once", id=f"again{index}")
        traffic.score(0.1, ts=traffic.now + 365 * DAY)
        traffic.score(0.1, ts=traffic.now * 1_000)
    assert traffic.report().drift == before


def test_scores_with_no_time_at_all_are_still_judged():
    engine, outputs = Engine(), []
    for index in range(900):
        bias = -0.3 * (index >= 600)
        event = {"type": "score", "agent": "a", "value": 0.7 + index % 3 / 10 + bias}
        outputs += engine.feed(event) + engine.feed(event | {"anchor": f"i{index % 30}"})
    causes = {out.name: out.evidence.get("cause") for out in outputs if out.state == "firing"}
    assert causes.items() >= {("ScoreDrift", "judge"), ("JudgeDrift", None)}


def test_one_bad_conversation_is_quiet_and_many_are_not():
    traffic = Traffic().scores(10, 0.9)
    for _ in range(12):
        traffic.score(0.1, conversation="angry", after=20)
    assert not traffic.scores(0.5, 0.9).alerts("ScoreDrift")
    for index in range(60):
        traffic.score(0.1, conversation=f"c{index // 12}", after=20)
    assert traffic.states("ScoreDrift") == ["firing"]


def test_one_conversation_id_on_every_score_does_not_hide_a_collapse():
    traffic = Traffic().scores(10, 0.9, conversation="all").scores(0.2, 0.2, conversation="all")
    assert traffic.states("ScoreDrift") == ["firing"]


def sitting(traffic, name, n, mean):
    for _ in range(n):
        rating = int(np.clip(round(traffic.rng.normal(mean, 1)), 1, 5))
        traffic.score(rating, scale=[1, 5], conversation=name, after=6)


def raters(traffic, days, mean):
    for _ in range(days * 40):
        sitting(traffic, f"u{traffic.now}", traffic.rng.integers(1, 4), mean)
        traffic.now += DAY / 40
    return traffic


@pytest.mark.parametrize("seed", SEEDS)
def test_one_harsh_rater_is_quiet_and_a_harsher_crowd_is_not(seed):
    traffic = raters(Traffic(seed=seed), 10, 3.8)
    sitting(traffic, "harsh", 150, 2.6)
    traffic.restart()
    sitting(traffic, "harsh", 150, 2.6)
    assert not raters(traffic, 1, 3.8).alerts("ScoreDrift")
    assert [alert.severity for alert in raters(traffic, 3, 2.9).alerts("ScoreDrift")] == ["page"]


def test_the_first_rater_is_not_the_baseline():
    traffic = Traffic()
    sitting(traffic, "kind", 400, 4.8)
    assert not raters(traffic, 5, 3.5).alerts("ScoreDrift")
    assert traffic.report().drift[0].baseline.mean == pytest.approx(0.62, abs=0.05)


@pytest.mark.parametrize("ids", [["redeployed"], ["web", "app", "mail"]])
def test_ids_that_are_always_there_count_in_full(ids):
    traffic = Traffic()
    before = "first" if len(ids) == 1 else lambda: str(traffic.rng.choice(ids))
    traffic.scores(6, 0.85, conversation=before)
    traffic.scores(0.25, 0.5, conversation=lambda: str(traffic.rng.choice(ids)))
    assert traffic.states("ScoreDrift") == ["firing"]


def test_what_counts_of_a_sitting_has_its_mean_and_not_that_of_its_first_scores():
    sources = Sittings(passing=5)
    counted = [sources.weigh("u", START, value, (0, 1)) for value in [0.5] * 2 + [0.75, 1] * 50]
    counted = [value for value in counted if value is not None]
    assert len(counted) == 6
    assert np.mean(counted) == pytest.approx(0.87, abs=0.09)


def test_a_narrowing_is_a_ticket_and_does_not_hide_a_fall():
    traffic = Traffic().scores(8, 0.75)
    for mean, n in (0.75, 1_500), (0.6, 100):
        for value in traffic.rng.normal(mean, 0.03, n).tolist():
            traffic.score(value, after=DAY / 200)
    ticket, _, page = traffic.alerts("ScoreDrift")
    assert (ticket.severity, ticket.evidence["change"]) == ("ticket", "narrowed")
    assert (page.severity, page.evidence["change"]) == ("page", "fell")
    assert page.evidence["onset"] == pytest.approx(START + 15.5 * DAY, abs=2 * HOUR)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fall_that_deepens_is_told_again_and_one_that_lasts_is_not(seed):
    traffic = Traffic(seed=seed).scores(8, 0.85).scores(5, 0.73)
    (page,) = traffic.alerts("ScoreDrift")
    _, worse = traffic.scores(0.5, 0.3).alerts("ScoreDrift")
    assert (worse.labels, worse.since, worse.evidence["worsened"]) == (page.labels, page.since, 1)
    assert worse.evidence["deepened"]["mean"] < 0.6
    assert ", and on to 0." in worse.summary


def test_a_slight_fall_is_a_ticket_until_it_deepens():
    traffic = Traffic()

    def ratings(days, mean):
        """Evenly mixed, so that a few days are enough to be sure."""
        for index in range(round(days * 300)):
            traffic.score(mean + 0.2 * (-1) ** index, after=DAY / 300)
        return [alert.severity for alert in traffic.alerts("ScoreDrift") if alert.state == "firing"]

    assert ratings(28, 0.7) == []
    assert ratings(8, 0.668) == ["ticket"]
    assert ratings(0.5, 0.5) == ["ticket", "page"]


def test_scores_that_name_only_their_turn_give_examples_and_the_worst_outlast_the_incident():
    traffic = Traffic({"defaults": {"floor": 0.7}})
    for phase, mean, n in (
        ("good", 0.9, 600),
        ("worst", 0.1, 60),
        ("poor", 0.6, 200),
        ("good", 0.9, 300),
    ):
        for _ in range(n):
            traffic.send("turn", id=f"{traffic.now}", trace=f"{phase}{traffic.now}")
            traffic.score(traffic.draw(mean), turn=f"{traffic.now}", after=DAY / 200)
    for name in "ScoreDrift", "QualityLow":
        resolved = traffic.alerts(name)[-1]
        assert resolved.state == "resolved"
        assert {trace[:5] for trace in resolved.evidence["traces"]} == {"worst"}


@pytest.mark.parametrize(
    ("judges", "fields", "said"),
    [
        ({}, {"scale": [1, 5]}, "(4.0 to 2.0 on its scale of 1 to 5)"),
        ({"default": {"scale": [5, 1]}}, {}, "(2.0 to 4.0 on its scale of 5 to 1)"),
    ],
)
def test_scores_are_said_in_the_judges_own_scale_too(judges, fields, said):
    traffic = Traffic({"defaults": {"judges": judges}})
    good, bad = (2, 4) if judges else (4, 2)
    for value in [good] * 400 + [bad] * 400:
        traffic.score(value, after=600, **fields)
    (page,) = traffic.report().alerts
    assert f"{said} over" in page.summary
    assert page.evidence["own_scale"]["current_mean"] == pytest.approx(bad, abs=0.05)


def test_peoples_thumbs_need_no_anchors():
    traffic = Traffic({"defaults": {"judges": {"thumbs": {"human": True}}}})
    traffic.scores(8, 0.85, judge="thumbs").scores(1, 0.5, judge="thumbs")
    page = traffic.alerts("ScoreDrift")[-1]
    assert page.evidence["cause"] == "agent"
    assert "as rated by people (thumbs)" in page.summary
    assert "anchors" not in page.summary


def test_a_fall_to_the_setpoint_is_a_ticket_and_one_past_it_is_a_page():
    traffic = Traffic().scores(10, 0.9)
    traffic.restart(
        {"defaults": {"control": {"setpoint": 0.8, "knobs": {"n": {"values": [1, 2]}}}}}
    )
    (ticket,) = traffic.scores(2, 0.8).alerts("ScoreDrift")
    assert (ticket.severity, "setpoint is 0.8" in ticket.summary) == ("ticket", True)
    assert traffic.scores(1, 0.5).alerts("ScoreDrift")[-1].severity == "page"


def test_judges_are_never_pooled():
    traffic = Traffic()
    for day in range(8):
        traffic.scores(0.5, 0.9, judge="kind").scores(0.5, 0.6 if day < 7 else 0.3, judge="harsh")
    assert [alert.labels["judge"] for alert in traffic.alerts("ScoreDrift")] == ["harsh"]


def test_junk_names_stay_capped_and_do_not_harm_a_known_judge():
    traffic = Traffic({"defaults": {"limits": {"streams": 4, "names": 4}}}).scores(5, 0.9)
    for index in range(2_000):
        traffic.score(0.5, judge=f"junk{index}", anchor="a" if index % 2 else None)
    assert len(traffic.report().drift) == 4
    traffic.scores(1, 0.5, segment=lambda: f"junk{traffic.rng.integers(10**6)}")
    assert len(traffic.report().drift) < 4  # idle ones have made room
    assert traffic.report().counts.overflow > 2_000
    assert traffic.states("ScoreDrift") == ["firing"]


def test_accept_with_nothing_firing_does_nothing():
    traffic = Traffic().scores(3, 0.8)
    assert not traffic.command("accept")[-1].applied
    assert traffic.report().drift[0].state == "normal"


def test_restarts_change_no_output():
    def run(restart):
        traffic = Traffic()
        for days, low, shift, version in [
            (4.3, 0.7, 0, "v1"),
            (0.2, 0.3, 0, "v2"),
            (0.9, 0.3, -0.1, "v2"),
            (1.3, 0.7, 0, "v3"),
            (1, 0.7, 0, "v3"),
        ]:
            mix = {"faq": (0.5, 0.85), "refunds": (0.5, low)}
            traffic.scores(days, mix, anchors=shift, version=version, index=2)
            if restart:
                traffic.restart()
        return traffic.outputs, traffic.report()

    outputs, report = run(restart=False)
    assert {"ScoreDrift", "JudgeDrift"} <= {output.name for output in outputs}
    assert run(restart=True) == (outputs, report)

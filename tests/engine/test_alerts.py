from pathlib import Path
from typing import get_args

from tests.support.engine import DAY, HOUR, Bench
from tests.support.panel import MEMBERS, Panel
from trimtab import Engine
from trimtab.alerts.catalogue import CATALOGUE
from trimtab.alerts.runbook import markdown
from trimtab.wire.config.agent import AlertName

FLOOR = {"defaults": {"floor": 0.7}}


def scores(bench, value, count, gap=0, **fields):
    for _ in range(count):
        bench.wait(gap)
        bench.score(value, **fields)


def backfill(bench, values):
    for number, value in enumerate(values):
        bench.score(value, ts=bench.now - DAY + number * 80_000 / len(values), after=0.05)


def test_config_and_runbook_know_every_alert():
    assert set(get_args(AlertName)) == set(CATALOGUE)
    assert (Path(__file__).parents[2] / "docs/runbook.md").read_text() == markdown() + "\n"


def test_a_page_that_names_no_member_resolves():
    panel, engine = Panel(2, gap=432), Engine({"defaults": {"group": {"members": MEMBERS}}})
    alerts = []
    for rounds, skill in (2000, 0.85), (200, 0.6), (600, 0.85):
        panel.skill = dict.fromkeys(MEMBERS, skill)
        outputs = [output for _, output in panel.play(engine, rounds)]
        alerts += [each for each in outputs if getattr(each, "name", "") == "GroupDivergence"]
    assert "member" not in alerts[0].labels
    assert (alerts[0].state, alerts[-1].state) == ("firing", "resolved")


def test_labels_and_severity_follow_the_config_even_while_firing():
    bench = Bench({"defaults": {"floor": 0.7, "labels": {"team": "x"}}}, env="staging")
    scores(bench, 0.2, 30)
    for setting in {"severity": "ticket"}, {"enabled": False}:
        bench.restart({"defaults": {"floor": 0.7, "alerts": {"QualityLow": setting}}})
        bench.wait(60)
    alerts = bench.alerts("QualityLow")
    labels = {"alertname": "QualityLow", "agent": "a", "env": "staging"}
    assert alerts[0].labels == labels | {"severity": "page", "team": "x"}
    assert [(alert.state, alert.severity) for alert in alerts] == [
        ("firing", "page"),
        ("resolved", "page"),
        ("firing", "ticket"),
        ("resolved", "ticket"),
    ]
    assert len({alert.id for alert in alerts}) == 4


def test_an_incident_that_ended_in_the_past_does_not_page():
    bench = Bench(FLOOR)
    backfill(bench, [0.9] * 200 + [0.2] * 200 + [0.9] * 200)
    bench.wait(30)
    assert not bench.alerts("QualityLow")


def test_an_incident_that_reaches_the_present_pages_when_the_backfill_ends():
    bench = Bench(FLOOR)
    backfill(bench, [0.9] * 200 + [0.2] * 400)
    assert not bench.alerts("QualityLow")
    bench.wait(30)
    assert bench.states("QualityLow") == ["firing"]


def test_a_judge_that_is_always_hours_late_can_page():
    bench = Bench(FLOOR)
    for _ in range(60):
        bench.score(0.2, ts=bench.now - 3 * HOUR, after=1)
    assert bench.states("QualityLow") == ["firing"]


def test_a_judge_that_stops_is_missed_and_one_that_returns_is_not():
    bench = Bench()
    scores(bench, 0.9, 60, gap=30)
    bench.wait(HOUR)
    assert bench.alerts("ScoresMissing")[0].labels["judge"] == "default"
    bench.score(0.9)
    assert bench.states("ScoresMissing") == ["firing", "resolved"]


def test_an_outage_of_the_service_is_not_a_silence():
    bench = Bench()
    scores(bench, 0.9, 60, gap=30)
    bench.now += DAY
    bench.wait(120)
    assert not bench.alerts("ScoresMissing")


def test_a_nightly_judge_is_missed_only_after_several_nights():
    bench = Bench()
    for _ in range(2):
        scores(bench, 0.9, 30, gap=1)
        bench.wait(DAY)
    assert not bench.alerts("ScoresMissing")
    bench.wait(2.1 * DAY)
    bench.command("accept", alert="ScoresMissing")
    assert bench.states("ScoresMissing") == ["firing", "resolved"]


def test_a_weighted_metric_that_nobody_scores_is_missed():
    bench = Bench({"defaults": {"quality": {"rules": 1, "helpfulnes": 1}}})
    scores(bench, 0.9, 70, gap=60, metric="rules")
    assert bench.alerts("ScoresMissing")[0].labels["metric"] == "helpfulnes"
    bench.score(0.9, metric="helpfulnes")
    bench.wait(20)
    assert bench.states("ScoresMissing") == ["firing", "resolved"]


def test_rejects_raise_a_ticket_only_when_they_keep_coming():
    bench = Bench()
    bench.score(1)
    scores(bench, 9, 3)
    bench.wait(HOUR)
    assert not bench.alerts("EventsRejected")
    for _ in range(10):
        bench.score(9)
        bench.append(b"junk")
    bench.wait(HOUR)
    assert sorted((alert.agent, alert.state) for alert in bench.alerts("EventsRejected")) == [
        ("a", "firing"),
        ("a", "resolved"),
        ("trimtab", "firing"),
        ("trimtab", "resolved"),
    ]
    assert [alert.name for alert in bench.partition.firing()] == ["Watchdog"]

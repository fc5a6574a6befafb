"""An `accept` adopts what it names and nothing else, and can be undone for a day."""

from functools import partial

import msgspec
import pytest

from tests.support.engine import DAY
from tests.support.steering import Rig
from tests.support.traffic import Traffic


def canaries(traffic, days, **means):
    """A tenth of the scores goes to each version in `means`, and the rest to a healthy v1."""
    versions = [*means, *["v1"] * (10 - len(means))]
    for turn in range(round(days * 1000)):
        version = versions[turn % 10]
        traffic.score(traffic.draw(means.get(version, 0.85)), version=version, after=DAY / 1000)
    return traffic


def two_bad_canaries():
    return canaries(Traffic().scores(8, 0.85, version="v1"), 1, v2=0.6, v3=0.6)


def firing(bench):
    return sorted(alert.labels.get("version", alert.name) for alert in bench.report().alerts)


def test_accepting_one_canary_leaves_the_other_firing():
    traffic = two_bad_canaries()
    assert firing(traffic) == ["v2", "v3"]
    assert "of version v2" in traffic.command("accept", version="v2")[-1].result
    assert firing(canaries(traffic, 0.5, v2=0.6, v3=0.6)) == ["v3"]


def test_an_accept_reaches_no_alert_that_lacks_a_label_that_it_gives():
    traffic = Traffic()
    for _ in range(60):
        traffic.send("call", error="fatal", after=5)
    traffic.wait(20)
    for label in {"where": {"tenant": "t3"}}, {"version": "v2"}, {"member": "planner"}:
        assert not traffic.command("accept", **label)[-1].applied
    assert firing(traffic) == ["ErrorRateHigh"]
    assert traffic.command("accept")[-1].applied


def test_an_accept_that_misses_says_what_it_could_take():
    (audit,) = two_bad_canaries().command("accept", version="v9")
    assert not audit.applied
    assert "--alert ScoreDrift --metric quality --judge default --version v2" in audit.result


def a_fall():
    traffic = Traffic().scores(4, 0.85).scores(0.5, 0.6)
    return traffic, lambda: traffic.scores(0.3, 0.6), lambda: traffic.scores(3, 0.85)


def a_harsher_judge():
    traffic = Traffic().scores(5, 0.8, anchors=0).scores(2, 0.68, anchors=-0.12)
    worse = partial(traffic.scores, 0.3, 0.68, anchors=-0.12)
    return traffic, worse, partial(traffic.scores, 4, 0.8, anchors=0)


def failing_calls():
    def calls(count, error):
        for _ in range(count):
            traffic.send("call", error=error, after=5)
        traffic.wait(20)

    traffic = Traffic()
    calls(60, "fatal")
    return traffic, partial(calls, 60, "fatal"), partial(calls, 600, None)


def a_hidden_disturbance():
    def recover():
        rig.level = 0.85
        rig.run(300)

    rig = Rig(level=0.65)
    rig.run(60)
    return rig, partial(rig.run, 40), recover


@pytest.mark.parametrize(
    ("name", "incident"),
    [
        ("ScoreDrift", a_fall),
        ("JudgeDrift", a_harsher_judge),
        ("ErrorRateHigh", failing_calls),
        ("DisturbanceHigh", a_hidden_disturbance),
    ],
)
def test_an_undone_accept_fires_again_and_resolves_once_the_trouble_ends(name, incident):
    bench, go_on, recover = incident()
    before = firing(bench)
    (offer,) = [each.command for each in bench.report().acceptable if each.command.alert == name]
    assert bench.command(**msgspec.to_builtins(offer), by="ana")[-1].applied
    go_on()
    bench.restart()
    assert name not in firing(bench)
    assert [each.command.by for each in bench.report().accepted] == ["ana"]
    assert "accepted by ana" in bench.command("undo")[-1].result
    assert firing(bench) == before
    bench.restart()
    go_on()
    assert firing(bench) == before
    recover()
    assert name not in firing(bench)


def test_an_undo_takes_back_the_latest_accept_and_keeps_what_was_learnt_elsewhere():
    traffic = two_bad_canaries()
    traffic.command("accept", version="v2")
    traffic.command("accept", version="v3")
    canaries(traffic, 0.4, v2=0.6, v3=0.6, v4=0.3)
    assert "only the latest" in traffic.command("undo", version="v2")[-1].result
    whole = traffic.report().drift[0]
    assert traffic.command("undo")[-1].applied
    assert (firing(traffic), traffic.report().drift[0]) == (["v3", "v4"], whole)
    assert traffic.command("undo", version="v2")[-1].applied
    assert firing(traffic) == ["v2", "v3", "v4"]
    assert firing(canaries(traffic, 1)) == []


def test_an_accept_is_final_after_a_day():
    traffic, _, _ = a_fall()
    traffic.command("accept")
    traffic.scores(1.01, 0.6)
    assert not traffic.command("undo")[-1].applied
    assert (firing(traffic), traffic.report().accepted) == ([], [])

"""An `accept` adopts what it names and nothing else, and can be undone for a day."""

from tests.support.engine import DAY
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

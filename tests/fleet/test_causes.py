"""What is named as a shared cause, and what is not."""

import copy
import math

import msgspec
import pytest

from tests.fleet.cluster import CROSSED, Cluster
from tests.support.engine import DAY, HOUR

BIRCH, CRITIC = ["a0", "a1", "a2", "a3"], ["a0", "a2", "a4", "a6"]
UNJUDGED = {agent: (model, None) for agent, (model, _) in CROSSED.items()}


def striking(*names, **change):
    """A fault in the agents that have one of these names, or use a model or a judge that has."""
    return lambda *used: change if {*names} & {*used} else {}


def warmed(agents):
    cluster = Cluster(agents).run(3 * DAY, every=HOUR, turns=4)
    assert not cluster.alerts()
    return cluster


@pytest.fixture(scope="module")
def warm():
    return warmed(CROSSED)


@pytest.fixture
def fleet(warm):
    cluster = copy.copy(warm)
    warm.restart()
    for name in "logs", "_stored", "_random", "outputs":
        setattr(cluster, name, copy.deepcopy(getattr(warm, name)))
    cluster.partitions = [cluster._open(0)]
    return cluster


def test_a_faint_fall_in_a_model_is_named_before_any_one_agent_pages(fleet):
    fleet.run(DAY, HOUR, striking("birch", quality=0.73), turns=4)
    assert fleet.named() == dict.fromkeys(BIRCH, "model=birch")
    first = fleet.alerts()[0]
    assert all(alert.ts > first.ts for alert in fleet.alerts("ScoreDrift"))
    assert (first.severity, first.evidence["where"]) == ("page", {"model": "birch"})
    assert first.evidence["unaffected"] == ["a4", "a5", "a6", "a7"]
    shifts = {row["agent"]: row["shift"] for row in fleet.firing()["a0"].evidence["affected"]}
    assert shifts == pytest.approx(dict.fromkeys(BIRCH, -0.07), abs=0.04)
    assert first.summary.startswith("Model birch has lowered scores in 4 agents: in the last ")


def test_a_judge_is_named_with_no_anchors_and_stops_steering_until_it_recovers(fleet):
    fleet.run(DAY, HOUR, striking("critic", quality=0.55), turns=4)
    assert fleet.named() == dict.fromkeys(CRITIC, "judge=critic")
    drifts = fleet.firing("ScoreDrift")
    assert {a: drifts[a].evidence["cause"] for a in drifts} == dict.fromkeys(CRITIC, "judge")
    assert "because the judge fell in other agents too (-0.2" in drifts["a0"].summary
    readings = fleet.partitions[0].agents["a0"].readings
    assert readings.drifting_judges == ["critic"]
    fleet.run(2 * DAY, HOUR, turns=4)
    assert (fleet.named(), readings.drifting_judges) == ({}, [])
    assert len(fleet.alerts(state="resolved")) == 4


def test_two_agents_that_break_together_share_no_cause(fleet):
    fleet.run(DAY, HOUR, striking("a0", "a1", quality=0.3, failing=0.6, seconds=9), turns=4)
    assert fleet.firing("ScoreDrift") and not fleet.alerts()


def test_nor_does_one_large_agent(fleet):
    for _ in range(6):
        fleet.agents = {"a0": CROSSED["a0"]}
        fleet.run(HOUR / 2, HOUR / 2, striking("a0", quality=0.3, failing=0.6), turns=150)
        fleet.agents = CROSSED
        fleet.run(HOUR / 2, HOUR / 2, turns=4)
    assert fleet.firing("ErrorRateHigh") and not fleet.alerts()


def test_a_slow_model_is_a_ticket(fleet):
    fleet.run(3 * HOUR, HOUR / 2, striking("alder", seconds=4), turns=4)
    alert = fleet.firing()["a4"]
    assert (alert.severity, alert.labels["signal"], len(fleet.named())) == ("ticket", "latency", 4)
    assert alert.evidence["current"] == pytest.approx(4, rel=0.3)


def test_an_accepted_cause_stays_away_and_can_be_undone(fleet):
    fault = striking("birch", quality=0.6)
    fleet.run(8 * HOUR, HOUR, fault, turns=4)
    for agent in BIRCH:
        fleet.command("accept", agent)
    fleet.command("undo", "a0")
    assert [*fleet.run(HOUR, HOUR, fault).named()] == ["a0"]
    fleet.command("accept", "a0")
    told = len(fleet.alerts())
    fleet.run(3 * DAY, HOUR, fault, turns=2)
    assert (fleet.named(), len(fleet.alerts())) == ({}, told)


def test_a_model_and_a_judge_that_go_together_are_both_named_until_they_part():
    fleet = warmed(dict.fromkeys(BIRCH, ("birch", "critic")))
    fault = striking("birch", quality=0.65)
    alert = fleet.run(10 * HOUR, HOUR, fault, turns=4).firing()["a0"]
    assert alert.evidence["where"] == {"model": "birch", "judge": "critic"}
    assert "cannot be told apart" in alert.summary
    assert not fleet.partitions[0].agents["a0"].readings.drifting_judges
    fleet.agents = fleet.agents | {"b0": ("alder", "critic"), "b1": ("alder", "critic")}
    fleet.run(2 * DAY, HOUR, fault, turns=4)
    assert fleet.named() == dict.fromkeys(BIRCH, "model=birch")


def test_a_tool_that_fails_for_some_of_its_users_spares_the_rest():
    def fault(share):
        return lambda agent, *_: {"tool_failing": share if agent in BIRCH else 0.02}

    fleet = Cluster(UNJUDGED).run(600, 10, fault(0.02), turns=2).run(120, 4, fault(0.8), turns=2)
    assert fleet.named() == dict.fromkeys(BIRCH, "tool=search")


def test_a_model_that_fails_from_the_first_call_is_named():
    fleet = Cluster(UNJUDGED).run(120, 2, striking("birch", failing=1))
    assert fleet.named() == dict.fromkeys(BIRCH, "model=birch")


def test_an_outage_is_named_within_the_pagers_wait_and_outlasts_the_agents_own_alerts():
    fleet = Cluster(UNJUDGED, partitions=3).run(2 * HOUR, 120, turns=5)
    fleet.run(300, 2, striking("birch", failing=0.6)).run(2 * HOUR, 60, turns=4)
    told, own = fleet.alerts(), fleet.alerts("ErrorRateHigh")
    assert sorted(alert.agent for alert in told) == BIRCH
    assert max(alert.ts for alert in told) < min(alert.ts for alert in own) + 30
    [end] = {alert.ts for alert in fleet.alerts(state="resolved")}
    pages = [each for each in fleet.alerts("ErrorRateHigh", "resolved") if each.severity == "page"]
    assert len(pages) == 4 and end >= max(alert.ts for alert in pages)


def test_a_cycle_that_the_whole_fleet_follows_is_learnt():
    fleet = Cluster(dict.fromkeys(BIRCH, ("birch", "critic")))

    def cycle(*_):
        return {"quality": 0.8 + 0.05 * math.sin(2 * math.pi * fleet.now / DAY)}

    assert not fleet.run(5 * DAY, HOUR, cycle, turns=20).alerts()


def test_a_cause_ends_once_its_agents_have_moved_to_another_model():
    fleet = Cluster(UNJUDGED).run(600, 10).run(60, 2, striking("birch", failing=0.9))
    assert len(fleet.named()) == 4
    fleet.agents = dict.fromkeys(UNJUDGED, ("alder", None))
    assert not fleet.run(5 * HOUR, 300, turns=3).named()


def test_an_outage_that_is_over_by_the_end_of_a_backfill_pages_nobody():
    fleet = Cluster(UNJUDGED)
    for agent in BIRCH:
        call = {"type": "call", "agent": agent, "model": "birch"}
        history = [
            call | {"ts": fleet.now - 60 * ago, "error": "fatal" if 200 < ago < 400 else None}
            for ago in range(2000, 0, -1)
        ]
        fleet.append(0, msgspec.json.encode(history))
    assert not fleet.run(2 * HOUR, 60).alerts()


def test_a_blamed_judge_does_not_move_the_knobs_and_people_are_never_blamed():
    control = {"setpoint": 0.8, "knobs": {"examples": {"from": 1, "to": 10}}}
    config = {
        "agents": {"a0": {"control": control}},
        "defaults": {"judges": {"thumbs": {"human": True}}},
    }
    agents = {f"a{n}": (f"m{n}", ("critic", "thumbs")[n % 2]) for n in range(8)}
    fleet = Cluster(agents, config=config).run(2 * DAY, HOUR, turns=4)
    fleet.run(8 * HOUR, HOUR, lambda *_: {"quality": 0.5}, turns=4)
    assert fleet.named() == dict.fromkeys(CRITIC, "judge=critic")
    held = fleet.report("a0").effort
    report = fleet.run(4 * HOUR, HOUR, lambda *_: {"quality": 0.5}, turns=4).report("a0")
    assert "'critic' has drifted" in report.control.reason
    assert report.effort <= held

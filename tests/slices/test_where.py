import random
import re

import msgspec
import pytest

from tests.support.engine import DAY, HOUR, Bench
from tests.support.tenants import Tenants


def test_healthy_days_raise_nothing(warm):
    assert warm.opened() == []


@pytest.mark.parametrize(
    ("where", "changes", "name"),
    [
        ({"tenant": "t3"}, {"quality": -0.3}, "ScoreDrift"),
        ({"model": "birch"}, {"quality": -0.2}, "ScoreDrift"),
        ({"language": "de", "channel": "voice"}, {"quality": -0.3}, "ScoreDrift"),
        ({}, {"quality": -0.15}, "ScoreDrift"),
        ({"tool": "book"}, {"failing": 0.5}, "ErrorRateHigh"),
        ({"tool": "search"}, {"empty": 0.6}, "BehaviourDrift"),
        ({"tenant": "t5"}, {"latency": 5}, "LatencyDrift"),
        ({}, {"latency": 5}, "LatencyDrift"),
        ({}, {"prompt": 10}, "CostDrift"),
        ({"model": "alder"}, {"reply": 0.1}, "BehaviourDrift"),
        ({}, {"skipped": 1}, "BehaviourDrift"),
        ({"tenant": "t1"}, {"reply": 0}, "BehaviourDrift"),
    ],
    ids=str,
)
def test_one_incident_is_one_alert_that_names_its_slice(agent, where, changes, name):
    (alert,) = agent.strike(where, 0.6, **changes).opened()
    assert (alert.name, agent.firing()) == (name, [(name, where)])
    traces = agent.report().alerts[0].evidence["traces"]
    assert traces
    assert all(where.items() <= agent.turns[trace].items() for trace in traces)


def test_the_sentence_says_where_and_the_alert_ends_with_the_fault(agent):
    agent.strike({"tenant": "t3"}, 0.5, quality=-0.3)
    assert re.match(
        r"Quality for tenant t3 \(1\d% of traffic\) fell from 0.7\d to 0.[45]\d since "
        r"\d\d \w+ \d\d:\d\d UTC; the rest is unchanged\.",
        agent.report().alerts[0].summary,
    )
    agent.faults.clear()
    assert (len(agent.live(1).opened()), agent.firing()) == (1, [])


def test_an_incident_that_is_found_part_by_part_is_still_one():
    agent = Tenants(per_day=300).live(6).strike({"tenant": "t3"}, 1, quality=-0.4)
    assert len(agent.opened()) == 1
    assert agent.firing() == [("ScoreDrift", {"tenant": "t3"})]
    assert "mix" not in {o.evidence.get("cause") for o in agent.outputs if o.agent == "a"}


def test_harder_traffic_is_named_with_the_cause_mix(agent):
    agent.languages["ja"] = 8
    (alert,) = agent.live(0.7).opened()
    assert (alert.evidence["where"], alert.evidence["cause"]) == ({"language": "ja"}, "mix")


@pytest.mark.parametrize("second", [{"tenant": "t6"}, {}], ids=str)
def test_a_second_incident_is_not_hidden_by_the_first(agent, second):
    agent.strike({"tenant": "t3"}, 0.5, quality=-0.3).restart()
    agent.faults = [
        (second, {"quality": -0.2}),
        ({"tenant": "t3"}, {"quality": -0.3 - 0.2 * (not second)}),
    ]
    first, later = agent.live(0.7).opened()
    assert first.labels != later.labels
    assert [where for _, where in agent.firing()] == [{"tenant": "t3"}, second]


def test_accept_takes_one_slice_and_can_be_undone(agent):
    agent.strike({"tenant": "t3"}, 0.5, latency=6).strike({"tenant": "t6"}, 0.5, latency=6)
    offer = agent.report().acceptable[0].command
    assert offer.where == {"tenant": "t3"}
    assert agent.command("accept", where=offer.where)[-1].applied
    assert agent.live(0.5).firing() == [("LatencyDrift", {"tenant": "t6"})]
    assert agent.command("undo")[-1].applied
    assert sorted(where["tenant"] for _, where in agent.live(0.1).firing()) == ["t3", "t6"]


def test_an_accepted_change_of_the_whole_stays_quiet(agent):
    agent.strike({}, 0.4, latency=5, prompt=8)
    assert agent.command("accept")[-1].applied
    assert agent.live(1.5).firing() == []


def test_one_long_bad_conversation_is_no_incident(agent):
    for _ in range(40):
        agent.score(0.0, conversation="one", attributes={"tenant": "t3"})
        agent.turn()
    assert not [alert for alert in agent.live(0.2).opened() if "incident" in alert.labels]


def test_a_blip_is_no_drift():
    agent = Tenants(per_day=DAY / 5, judged=False).live(3 * HOUR / DAY)
    agent.strike({"tenant": "t3"}, 300 / DAY, latency=10).faults.clear()
    assert agent.live(HOUR / DAY).opened() == []


def test_what_a_knob_does_is_no_drift_and_hides_none(warm):
    agent = warm.copy({"defaults": {"prices": {"alder": {"input": 1}, "birch": {"input": 1}}}})
    agent.faults = [({}, {"latency": 4, "prompt": 6, "reply": 3})]
    assert agent.live(0.7, effort=0.9).opened() == []
    assert agent.report().cost.mean == pytest.approx(0.0065, rel=0.3)
    agent.faults = [({}, {"latency": 20, "prompt": 6, "reply": 3})]
    assert agent.live(0.4, effort=0.9).firing() == [("LatencyDrift", {})]


def test_a_restart_changes_nothing(warm):
    straight, restarted = warm.copy(), warm.copy()
    for each in straight, restarted:
        each.faults = [({"tenant": "t3"}, {"quality": -0.3, "latency": 5})]
    for _ in range(7):
        straight.live(0.07)
        restarted.live(0.07).restart()
    assert straight.outputs == restarted.outputs != []
    assert straight.report() == restarted.report()


def test_the_report_compares_each_value_with_its_baseline(agent):
    dimensions = agent.strike({"tenant": "t3"}, 1, quality=-0.3).report().slices.dimensions
    assert set(dimensions) == {"tenant", "tier", "language", "channel", "model", "tool"}
    rows = {row.value: row for row in dimensions["tenant"]}
    assert msgspec.structs.astuple(rows["t3"].quality) == pytest.approx((0.47, 0.77), abs=0.05)
    assert rows["t2"].latency.now == pytest.approx(1, abs=0.2)
    assert rows["t2"].share.usual == pytest.approx(1 / 8, abs=0.02)


def test_shares_add_up_though_a_value_is_new():
    agent = Tenants(per_day=100, judged=False).live(2, version="v1").live(2, version="v2")
    rows = agent.live(0.3, version="v3").report().slices.dimensions["version"]
    volume = sum(row.volume for row in rows)
    assert [row.share.now for row in rows] == pytest.approx([r.volume / volume for r in rows], 0.03)
    assert {row.value: row.share.usual for row in rows}["v2"] < 0.5


def test_an_agent_of_calls_alone_is_sliced_too():
    agent = Tenants()
    for number in range(2500):
        region = agent.rng.choice(["us", "eu", "ap", "ap", "us"])
        slow = 6 if region == "eu" and number > 2200 else 1
        latency = slow * agent.rng.lognormvariate(0, 0.4)
        agent.send("call", latency=latency, attributes={"region": region}, after=200)
    assert agent.firing() == [("LatencyDrift", {"region": "eu"})]


def test_a_lasting_improvement_is_no_ticket_and_its_loss_is_one():
    agent = Tenants(per_day=100, judged=False).live(8)
    assert agent.strike({}, 6, latency=0.15).opened() == []
    assert agent.strike({}, 1, latency=1).firing() == [("LatencyDrift", {})]


def test_unlike_parts_of_an_incident_s_slice_raise_no_second_one():
    bench, rng = Bench(), random.Random(0)
    for number in range(3000):
        region, (tool, usual) = rng.choice(["us", "eu"]), rng.choice([("get", 0.05), ("make", 20)])
        slow = 30 if number > 2500 and region == "eu" else 1
        latency = slow * usual * rng.lognormvariate(0, 0.4)
        bench.send("tool", tool=tool, latency=latency, attributes={"region": region}, after=240)
    assert {alert.labels.get("incident") for alert in bench.alerts("LatencyDrift")} == {"1"}


@pytest.mark.parametrize(("call_error", "metric"), [(None, "turns"), ("fatal", "calls")])
def test_failing_turns_are_placed_unless_their_calls_explain_them(agent, call_error, metric):
    for number in range(60):
        agent.live(3 / agent.per_day)
        agent.send("call", turn=f"bad{number}", error=call_error)
        agent.send("turn", id=f"bad{number}", error="fatal", attributes={"tenant": "t3"})
    found = [(each.labels["metric"], each.evidence["where"]) for each in agent.report().alerts]
    assert found == [(metric, {"tenant": "t3"})]

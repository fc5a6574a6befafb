"""Names that came once, or long ago, make room for real ones."""

import pytest

from tests.support.engine import DAY, Bench
from tests.support.rollouts import PLAN, Talker, worse_by

FLOOR = {"defaults": {"floor": 0.6}}


@pytest.mark.parametrize("flood_goes_on", [False, True])
def test_a_real_judge_pages_after_one_off_names_have_filled_the_limit(flood_goes_on):
    bench = Bench(FLOOR)
    for number in range(64):
        bench.score(0.9, judge=f"once-{number}")
    for number in range(700):
        bench.score((0.9 if number < 500 else 0.2) + number % 3 / 50, judge="real", after=1)
        if flood_goes_on:
            bench.score(0.9, judge=f"more-{number}")
        if number == 1:
            bench.restart()
    bench.wait(30)
    assert bench.states("QualityLow") == bench.states("ScoreDrift") == ["firing"]
    assert (
        "more metrics and judges than `limits.streams`" in bench.alerts("LimitReached")[0].summary
    )
    bench.wait(1300)
    assert bench.states("LimitReached") == ["firing", "resolved"]


def states(bench):
    return {each.key: each.state for each in bench.partition.agents["a"].processors}


KINDS = {
    "version": ("turn", {}, lambda b: b.report().versions),
    "gate": ("gate", {"verdict": "pass"}, lambda b: b.report().safety.gates),
    "judge": ("score", {"value": 1, "index": 1}, lambda b: b.report().scores["quality"]),
    "metric": (
        "score",
        {"value": 1, "index": 1},
        lambda b: [k[0] for k in states(b)["depth"].profiles],
    ),
    "member": ("call", {}, lambda b: states(b)["groups"].alphas.members),
    "agent": ("turn", {}, lambda b: b.partition.agents),
}
SMALL = {"max_agents": 4, "defaults": {"limits": {"names": 4, "streams": 4}, "group": {}}}


@pytest.mark.parametrize("field", KINDS)
@pytest.mark.parametrize(
    ("events", "idle", "lets_in"), [(1, 0, True), (250, 60, False), (250, 2 * DAY, True)]
)
def test_only_the_rare_and_the_long_idle_give_way(field, events, idle, lets_in):
    kind, rest, known = KINDS[field]
    bench = Bench(SMALL)
    for name in list("wxyz") * events:
        bench.send(kind, **rest, **{field: name})
    bench.partition.clock.watched += idle  # as if the service had been up all that time
    bench.now += idle
    for _ in range(40):
        bench.send(kind, **rest, **{field: "new"})
    assert ("new" in known(bench), len(known(bench))) == (lets_in, 4)
    bench.wait(20)
    assert bench.states("LimitReached") == ["firing"]


def test_names_that_take_turns_over_the_limit_do_not_keep_displacing_each_other():
    bench = Bench(SMALL)
    for name in list("uvwxyz") * 50:
        bench.score(1, judge=name)
    assert {judge: s.n for judge, s in bench.report().scores["quality"].items()} == dict.fromkeys(
        "uvwx", 50
    )


def test_a_dead_agent_takes_its_alerts_along_and_a_halted_one_stays():
    bench = Bench(FLOOR | {"max_agents": 2})
    for agent in ["dead", "halted"] * 300:
        bench.score(0.1, agent=agent)
    bench.command("set", agent="halted", mode="halted")
    bench.now += 2 * DAY
    for agent in ["b"] * 5 + ["c"] * 3:
        bench.score(1, agent=agent)
    bench.restart()
    assert sorted(bench.partition.agents) == ["b", "halted"]
    assert [a.state for a in bench.alerts("QualityLow") if a.agent == "dead"] == [
        "firing",
        "resolved",
    ]


def test_a_rollout_hears_its_real_judge_after_one_off_names():
    agent = Talker({"rollout": PLAN}, quality=None).talk(5)
    for number in range(20):
        agent.score(0.9, judge=f"once-{number}", turn="t4")
    agent.quality = worse_by(0.4)
    agent.until("rolled_back", most=400)
    assert any("judges of a rollout" in each.summary for each in agent.alerts("LimitReached"))

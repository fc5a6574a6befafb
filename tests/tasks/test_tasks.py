import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.engine import DAY, HOUR, Bench
from trimtab.core.loops import LONGEST_CYCLE, Cycles


def budgeted(**budget):
    return Bench({"defaults": {"budget": budget}})


def stopped(bench):
    return bench.actions[-1].stop if bench.actions else []


def run(bench, trace, calls, **fields):
    for args in calls:
        bench.send("tool", trace=trace, tool="search", args=args, **fields)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=30))
def test_cycles_agree_with_a_search_of_the_whole_history(calls):
    cycles = Cycles()
    for end, call in enumerate(calls, 1):
        seen = calls[:end]
        expected = max(
            times
            for length in range(1, LONGEST_CYCLE + 1)
            for times in range(1, end // length + 1)
            if seen[-length * times :] == seen[-length:] * times
        )
        assert cycles.add(call) == expected


@pytest.mark.parametrize(
    ("calls", "is_loop"),
    [
        ("aaa", True),
        ("xyababab", True),
        ("abcd" * 3, True),
        ("ababa", False),
        ("abcde" * 3, False),
        ("t1t2t3t4t", False),  # tests run after each different edit
        ([None] * 9, False),  # nothing shows that the calls were alike
        (["a", "a", None, "a"], False),
    ],
)
def test_a_short_cycle_made_three_times_running_is_stopped(calls, is_loop):
    bench = budgeted(repeats=3)
    run(bench, "t", calls)
    assert stopped(bench) == (["t"] if is_loop else [])


def test_changing_results_other_members_and_other_traces_are_not_repeats():
    bench = budgeted(repeats=3)
    for n in range(6):
        run(bench, "polling", "a", result=f"{n}0%")
        run(bench, "panel", "a", member=f"m{n}")
        run(bench, f"t{n}", "a")
    assert bench.actions == []


@pytest.mark.parametrize(
    ("budget", "event"),
    [
        ({"calls": 3}, {"type": "call"}),
        ({"tools": 3}, {"type": "tool", "tool": "x", "args": "same"}),
        ({"tokens": 30}, {"type": "call", "tokens_in": 7, "tokens_out": 3}),
        ({"seconds": "30s"}, {"type": "turn", "latency": 10}),
    ],
)
def test_a_trace_may_use_its_whole_budget_across_members_and_restarts(budget, event):
    bench = budgeted(**budget)
    for _ in range(3):
        bench.send(**event, trace="t", member="one", after=10)
        bench.restart()
    assert bench.actions == []
    for _ in range(3):
        bench.send(**event, trace="t", member="two", after=10)
    assert [action.stop for action in bench.actions] == [["t"]]
    assert bench.report().tasks.runaways.keys() <= {*budget, "loop"}


def test_waiting_for_approval_is_neither_time_nor_a_repeat():
    bench = budgeted(seconds=60, tools=2, repeats=3)
    for n in range(100):
        run(bench, f"t{n}", "aaa", status="paused")
        bench.send("turn", trace=f"t{n}", latency=1)
    bench.wait(900)
    for n in range(100):
        run(bench, f"t{n}", "a", status="ok")
        bench.send("turn", trace=f"t{n}", latency=905)
    assert (bench.actions, bench.alerts("RunawayTasks")) == ([], [])


def test_a_loop_is_followed_through_turns_silence_and_other_tasks():
    bench = budgeted(repeats=3)
    for round in range(3):
        assert bench.actions == []
        run(bench, "t", "ab")
        bench.send("turn", trace="t")
        for other in range(400):
            run(bench, f"{round}-{other}", "a")
            bench.send("turn", trace=f"{round}-{other}")
        bench.wait(60)
        bench.restart()
    assert (stopped(bench), bench.report().tasks.tasks) == (["t"], 1201)


def test_history_stops_nothing():
    bench = budgeted(repeats=3)
    run(bench, "t", "aaaa", ts=bench.now - DAY)
    assert bench.actions == []


def test_a_stop_is_lifted_in_time_or_with_its_budget():
    bench = budgeted(repeats=3)
    run(bench, "old", "aaa")
    bench.wait(HOUR + 400)
    run(bench, "new", "aaa")
    assert stopped(bench) == ["new"]
    bench.restart(config=None)
    bench.wait(20)
    assert stopped(bench) == []


def test_a_flood_of_runaways_is_bounded_in_actions_and_memory():
    bench = budgeted(repeats=3)
    for n in range(2000):
        run(bench, f"t{n}", "aaa")
        run(bench, f"healthy{n}", "a")
    bench.wait(4)
    assert len(bench.actions) <= 11
    assert stopped(bench) == [f"t{n}" for n in range(1900, 2000)]
    assert sum(map(len, bench.partition.checkpoint().values())) < 150_000


def traffic(bench, tasks, share, rng):
    for _ in range(tasks):
        bench.wait(4)
        run(bench, f"t{bench.now}", "aaa" if rng.random() < share else "ab")


def test_runaways_page_once_when_common_and_name_the_tool():
    bench, rng = Bench(), random.Random(1)
    traffic(bench, 3000, 0.03, rng)
    assert bench.alerts("RunawayTasks") == []
    traffic(bench, 200, 0.4, rng)
    traffic(bench, 200, 0.0, rng)
    firing, _ = bench.alerts("RunawayTasks")
    assert bench.states("RunawayTasks") == ["firing", "resolved"]
    assert (firing.severity, len(firing.evidence["traces"])) == ("page", 5)
    assert "repeated the same tool calls, most often `search`" in firing.summary
    assert bench.actions == []  # no budget was configured


def test_tasks_that_their_own_guard_halted_count_once_each():
    bench = Bench()
    for n in [*range(5), *range(5)]:
        bench.send("gate", trace=f"t{n}", gate="budget", verdict="blocked")
    assert bench.report().tasks.runaways == {"budget": 5}
    bench.now += 7 * HOUR
    bench.wait(4)
    assert bench.states("RunawayTasks") == ["firing", "resolved"]


def test_a_budget_that_would_stop_everything_is_refused():
    with pytest.raises(ValueError, match="`repeats` must be at least 2"):
        budgeted(repeats=1)


@pytest.mark.parametrize("budget", [None, {"tools": 5}])
def test_only_tasks_forgotten_in_the_middle_of_their_work_count_as_overflow(budget):
    bench = Bench({"defaults": {"budget": budget, "limits": {"traces": 16}}})
    run(bench, "slow", "a")
    for n in range(3):
        run(bench, f"unfinished{n}", "a")
    bench.wait(60)
    bench.send("turn", trace="slow")
    for n in range(100):
        run(bench, f"finished{n}", "a")
        bench.send("turn", trace=f"finished{n}")
    assert bench.report().counts.overflow == 3

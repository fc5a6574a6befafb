"""Budgets, retries, timeouts and rollback. Each runs through both `call` and `acall`."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import trimtab
from trimtab import ToolError
from trimtab.client.guard import Budget, Task, Tool, current_step


@pytest.fixture(params=["sync", "async"])
def call(request):
    if request.param == "sync":
        return Task.call
    return lambda *arguments, **options: asyncio.run(Task.acall(*arguments, **options))


def failing(*kinds, **policy):
    """A tool that fails in these ways and then works, and the keys of its attempts."""
    keys, failures = [], list(kinds)

    def work():
        keys.append(current_step().idempotency_key)
        if failures:
            raise ToolError("the detail", failures.pop(0))
        return "done"

    return Tool("work", work, backoff=0.001, **policy), keys


READ, BACKUP = {"effect": "read"}, {"fallback": lambda: "backup"}


@pytest.mark.parametrize(
    ("kinds", "policy", "attempts", "status", "value"),
    [
        (["retryable", "rate_limit"], READ, 3, "ok", "done"),
        (["retryable"] * 3, READ, 3, "handoff", None),
        (["retryable"] * 3, READ | BACKUP, 3, "ok", "backup"),
        (["fatal"], READ | BACKUP, 1, "ok", "backup"),
        (["fatal"], READ, 1, "handoff", None),
        (["parameter"], READ | BACKUP, 1, "retry", None),
        (["permission"], READ | BACKUP, 1, "handoff", None),
        (["retryable"], BACKUP, 1, "handoff", None),  # the write may have happened
        (["retryable"], {"idempotent": True}, 2, "ok", "done"),
        (["rate_limit"], {}, 2, "ok", "done"),
    ],
)
def test_each_class_of_error_has_its_recovery(call, wire, kinds, policy, attempts, status, value):
    work, keys = failing(*kinds, **policy)
    task = Task([work], turn=wire.tab.turn())
    result = call(task, "work")
    assert (len(keys), result.status, result.value) == (attempts, status, value)
    assert ("the detail" in result.text) == (status == "retry")
    assert (task.handoff is result) == (status == "handoff")
    assert [event.get("error") for event in wire.events("tool")] == [None if value else kinds[-1]]


def test_a_write_keeps_its_key_until_it_succeeds(call):
    work, keys = failing("retryable", "fatal", idempotent=True)
    task = Task([work])
    assert [call(task, "work").status for _ in range(3)] == ["handoff", "ok", "ok"]
    assert keys[0] == keys[1] == keys[2] != keys[3]


def test_a_restriction_that_comes_during_a_back_off_ends_the_retries(call, wire):
    def write():
        wire.act(mode="read_only")
        raise ToolError("slow down", "rate_limit")

    ran = []
    work = Tool("write", write, backoff=0.001, fallback=lambda: ran.append("fallback"))
    assert call(Task([work], turn=wire.tab.turn()), "write").status == "blocked"
    assert ran == []


def test_a_tool_that_hangs_times_out_and_cannot_change_the_state_later(call):
    release, finished = threading.Event(), threading.Event()

    def hang():
        release.wait()
        current_step().state["late"] = True
        finished.set()

    task = Task([Tool("hang", hang, timeout=0.02)], state={})
    assert isinstance(call(task, "hang").error, TimeoutError)
    release.set()
    assert finished.wait(60)
    assert task.state == {}


def test_an_async_tool_is_cancelled_at_its_timeout_and_needs_acall():
    async def hang():
        await asyncio.Event().wait()

    task = Task([Tool("hang", hang, timeout=0.01), Tool("hidden", lambda: hang())])
    assert asyncio.run(task.acall("hang")).status == "handoff"
    with pytest.raises(TypeError, match="use acall"):
        task.call("hang")
    assert "use acall" in str(task.call("hidden").error)


def withdraw(amount: int):
    current_step().state["balance"] -= amount
    time.sleep(0.001)  # lets parallel steps overlap
    if amount == 13:
        raise OSError


def solvent(state):
    """The balance stays at or above zero."""
    return state["balance"] >= 0


def test_state_is_rolled_back_when_a_step_fails_or_breaks_an_invariant(call):
    task = Task([withdraw], state={"balance": 20}, invariants=[solvent])
    results = [call(task, "withdraw", {"amount": amount}) for amount in (13, 5, 16)]
    assert [result.status for result in results] == ["handoff", "ok", "retry"]
    assert "The balance stays at or above zero." in results[2].text
    assert task.state == {"balance": 15}


def test_parallel_steps_lose_no_update():
    async def together(task):
        await asyncio.gather(*(task.acall("withdraw", {"amount": n}) for n in range(10)))

    task = Task([withdraw], state={"balance": 100})
    asyncio.run(together(task))
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda n: task.call("withdraw", {"amount": n}), range(10)))
    assert task.state == {"balance": 10}


def echo(n: int):
    return n


@pytest.mark.parametrize(
    ("budget", "rounds", "ran"),
    [({"calls": 3}, 3, 3), ({"tools": 3}, 4, 3), ({"tokens": 25}, 3, 2), ({"seconds": 2.5}, 3, 2)],
)
def test_a_budget_ends_a_task_with_no_service(call, monkeypatch, budget, rounds, ran):
    results, clock = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + len(results))
    task = Task([echo], budget=Budget(**budget))
    while task.proceed():
        task.spend(tokens_in=8, tokens_out=2)
        results.append(None)
        results[-1] = call(task, "echo", {"n": len(results)}).status
    assert (len(results), results.count("ok")) == (rounds, ran)
    assert f"used up its {next(iter(budget))}" in task.stopped


@pytest.mark.parametrize("args", [{"n": 1}, {"n": "not a number"}])
def test_a_loop_of_good_or_bad_calls_is_stopped_and_the_engine_counts_it(call, wire, args):
    task = Task([echo], turn=wire.tab.turn())
    assert [call(task, "echo", args).status for _ in range(5)].count("stopped") == 2
    engine = trimtab.Engine()
    for event in wire.events():
        engine.feed(event)
    assert engine.reports()[0].tasks.runaways == {"loop": 1}


def test_a_long_result_is_shortened_and_reported_as_marked(call, wire):
    rows = Tool("rows", lambda: list(range(1000)), max_size=50)
    assert call(Task([rows], turn=wire.tab.turn()), "rows").text.endswith('of 1000 items"}]')
    (event,) = wire.events("tool")
    assert (event["truncated"], event["size"]) == ("marked", 3891)

"""Turns that outlive their block, are cancelled, or are left behind in a generator."""

import asyncio
import contextlib
import gc
import socket
import threading
import time

import httpx
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from tests.support.processes import wait_until
from trimtab import current_turn
from trimtab.client.guard import Task
from trimtab.client.guard.task import current_task

PAUSE = 0.01  # seconds between chunks


def words(n, error=None):
    for _ in range(n):
        time.sleep(PAUSE)
        yield "word\n"
    current_turn().call("small")
    if error:
        raise error


async def awords(n, error=None):
    for _ in range(n):
        await asyncio.sleep(PAUSE)
        yield "word\n"
    current_turn().call("small")
    if error:
        raise error


@pytest.fixture(params=[words, awords])
def site(request, wire):
    app = FastAPI()

    @app.get("/{n}")
    async def reply(n: int, fail: bool = False):
        with wire.tab.turn() as turn:
            return StreamingResponse(turn.stream(request.param(n, fail and ConnectionError())))

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as browser:
            yield browser
        server.should_exit = server.force_exit = True
        thread.join()


def test_a_streaming_response_ends_its_turn_by_finishing_failing_or_disconnecting(site, wire):
    assert site.get("/5").text == "word\n" * 5
    with pytest.raises(httpx.RemoteProtocolError):
        site.get("/1?fail=true")
    with site.stream("GET", "/3000") as response:
        next(response.iter_lines())

    def all_ended():
        if len(wire.events("turn")) < 3:
            gc.collect()  # Starlette never closes a sync iterator; it leaves it in a cycle
        return len(wire.events("turn")) == 3

    wait_until(all_ended, timeout=20)
    finished, failed, left = wire.events("turn")
    assert finished["latency"] >= 5 * PAUSE
    assert [call["turn"] for call in wire.events("call")] == [finished["id"], failed["id"]]
    assert {"error", "cancelled"}.isdisjoint(finished)
    assert failed["error"] == "retryable"
    assert left["cancelled"] and {"error", "latency"}.isdisjoint(left)


def test_a_stream_runs_in_its_turn_and_task_and_leaks_neither(wire):
    async def inside():
        await asyncio.sleep(0)
        turn.score(0.5)
        yield current_turn(), current_task.get()

    async def read():
        return [(seen, current_turn()) async for seen in stream]

    with wire.tab.turn() as turn, Task([]) as task:
        stream = turn.stream(inside())
    assert wire.events() == []
    assert asyncio.run(read()) == [((turn, task), None)]
    assert [event["type"] for event in wire.events()] == ["turn", "score"]


def test_a_timeout_inside_an_async_stream_works_and_fails_the_turn(wire):
    async def hangs():
        async with asyncio.timeout(0.001):
            yield await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(anext(wire.tab.turn().stream(hangs())), 60))
    assert wire.events()[0]["error"] == "retryable"


def test_a_stream_that_is_dropped_closed_or_outlived_by_its_client_is_cancelled(wire):
    wire.tab.turn().stream(words(1))
    closed, aclosed, kept = (wire.tab.turn().stream(s) for s in (words(2), awords(2), words(2)))
    next(closed), next(kept)
    closed.close()
    asyncio.run(aclosed.aclose())
    assert len(wire.events()) == 3
    wire.tab.close()
    assert [turn["cancelled"] for turn in wire.events()] == [True] * 4


def test_a_block_that_reads_its_own_stream_has_the_last_word(wire):
    with wire.tab.turn() as turn:
        with pytest.raises(ConnectionError):
            list(turn.stream(words(1, ConnectionError())))
        assert turn.ended is None
    assert {"error", "cancelled"}.isdisjoint(wire.events("turn")[0])


def test_work_on_an_ended_turn_is_sent_and_warned_of_once(wire, caplog):
    with wire.tab.turn() as turn:
        pass
    turn.score(0.5)
    turn.emit({"type": "outcome", "success": True})
    assert not caplog.text
    turn.call("small")
    turn.tool("search")
    assert (len(wire.events()), caplog.text.count("turn.stream")) == (5, 1)


@pytest.mark.parametrize("timed_out", [False, True])
def test_a_cancelled_call_fails_if_a_timeout_ends_the_turn_around_it(wire, timed_out):
    with contextlib.suppress(TimeoutError, asyncio.CancelledError), wire.tab.turn():
        with pytest.raises(asyncio.CancelledError), wire.tab.turn(member="part") as part:
            part.call("small", error=asyncio.CancelledError(), latency=3, tokens_in=7)
            raise asyncio.CancelledError
        raise TimeoutError if timed_out else asyncio.CancelledError
    (call,) = wire.events("call")
    told = {name: call[name] for name in ("error", "latency", "cancelled") if name in call}
    assert told == ({"error": "retryable", "latency": 3} if timed_out else {"cancelled": True})
    assert (call["tokens_in"], call["turn"]) == (7, part.id)
    assert wire.events("turn")[0]["cancelled"]


@pytest.fixture(params=["plain", "through a context manager"])
def answer(request, wire):
    """An async generator that holds a turn. It yields that, and the turns made below it."""

    @contextlib.asynccontextmanager
    async def own_wrapper():
        async with wire.tab.turn() as turn:
            yield turn

    async def part():
        with wire.tab.turn(member="part") as turn:
            return turn

    async def answer():
        async with wire.tab.turn() if request.param == "plain" else own_wrapper() as turn:
            yield turn, await part(), *await asyncio.gather(part())

    return answer


@pytest.mark.parametrize("kept", [False, True])
def test_a_generator_left_with_break_is_not_the_parent_of_later_turns(answer, kept):
    async def main():
        jobs, generators = [], []
        for _ in range(4):
            generators.append(answer())
            async for turns in generators[-1] if kept else generators.pop():
                jobs.append({turn.trace for turn in turns})
                break
        return jobs

    jobs = asyncio.run(main())
    assert [len(traces) for traces in jobs] == [1] * 4
    assert len(set.union(*jobs)) == 4


def test_the_turn_around_an_abandoned_generator_stays_the_parent(answer, wire):
    async def main():
        with wire.tab.turn() as whole:
            async for turn, *_ in answer():  # noqa: B007
                break
            assert wire.tab.turn().trace == whole.trace
            while turn.ended is None:
                await asyncio.sleep(0)
            assert (current_turn(), wire.tab.turn().trace) == (whole, whole.trace)

    asyncio.run(main())


def test_a_plain_generator_that_is_kept_is_no_parent_but_a_context_manager_is(wire):
    def holds_a_turn():
        with wire.tab.turn() as turn:
            yield turn

    with contextlib.closing(holds_a_turn()) as generator:
        assert next(generator).trace != wire.tab.turn().trace
    with contextlib.contextmanager(holds_a_turn)() as turn:
        assert turn.trace == wire.tab.turn().trace

"""Which cancelled calls were cut short by a timeout that the agent caught."""

import asyncio
import contextlib

import pytest

from trimtab import current_turn
from trimtab.client.calls import ModelCall


async def ask(model):
    with ModelCall(current_turn().call, model):
        await (asyncio.Event().wait() if model == "hangs" else asyncio.sleep(0.002))


async def in_a_part(tab, model):
    with tab.turn(member=model):
        await ask(model)


async def caught_wait_for(tab):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(ask("hangs"), 0.001)


async def caught_timeout_of_a_part(tab):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.001):
            await in_a_part(tab, "hangs")


async def fallback(tab):
    await ask("answers")
    await caught_wait_for(tab)
    await ask("answers")


async def race(tab):
    slow = asyncio.create_task(in_a_part(tab, "hangs"))
    await in_a_part(tab, "answers")
    slow.cancel()
    await asyncio.wait([slow])


async def swallowed_disconnect(tab):
    asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await ask("hangs")


async def stop_button(tab):
    await caught_wait_for(tab)
    current_turn().cancelled = True


async def stream_left_early(tab):
    current_turn().call("hangs", error=GeneratorExit())


@pytest.mark.parametrize(
    ("work", "error"),
    [(work, "retryable") for work in (caught_wait_for, caught_timeout_of_a_part, fallback)]
    + [(work, None) for work in (race, swallowed_disconnect, stop_button, stream_left_early)],
)
def test_a_call_fails_only_if_its_turn_gave_up_waiting(wire, work, error):
    async def main():
        with wire.tab.turn():
            await work(wire.tab)

    asyncio.run(main())
    [call] = [call for call in wire.events("call") if call["model"] == "hangs"]
    assert (call.get("error"), "cancelled" in call) == (error, error is None)


def test_a_cancelled_tool_is_no_failure(wire):
    wire.tab.turn().tool("search", error=asyncio.CancelledError(), latency=3)
    [tool] = wire.events("tool")
    assert tool["cancelled"]
    assert {"status", "error", "latency"}.isdisjoint(tool)

import asyncio
import json
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider

import trimtab
from tests.support.client import action
from trimtab.client import service_time
from trimtab.client.client import connect
from trimtab.client.errors import ToolError, classify
from trimtab.client.turn import current_turn
from trimtab.core.clock import uptime
from trimtab.wire.outputs import Arm, MemberSetting

DEFAULTS = {"examples": 3, "model": "small"}


def setting(tab, **options):
    with tab.turn(**options) as turn:
        return turn.knobs, turn.effort, turn.arm


def test_a_turn_has_exactly_the_declared_knobs_and_echoes_the_effort(wire):
    assert setting(wire.tab) == (DEFAULTS, None, "unsteered")
    wire.act(effort=0.6, knobs={"examples": 7, "temperature": 0.1})
    assert setting(wire.tab) == ({"examples": 7, "model": "small"}, 0.6, "steered")
    echoes = [(turn.get("effort"), turn["arm"]) for turn in wire.events("turn")]
    assert echoes == [(None, "unsteered"), (0.6, "steered")]


def test_knobs_are_fixed_for_the_turn_but_the_mode_is_live(wire):
    with wire.tab.turn() as turn:
        wire.act(effort=1.0, knobs={"examples": 10}, mode="halted", stop=[turn.trace])
        assert (turn.knobs, turn.mode, turn.stopped) == (DEFAULTS, "halted", True)
        turn.knobs["model"] = "changed by the agent"
    assert setting(wire.tab)[0] == {"examples": 10, "model": "small"}


@pytest.mark.parametrize("void", [{"shadow": True}, {"ts": 1e9}])
def test_shadow_and_expired_actions_move_nothing(wire, void):
    wire.act(effort=0.5, knobs={"examples": 5})
    wire.act(effort=0.9, knobs={"examples": 9}, arms={"b": Arm(share=1.0, effort=1.0)}, **void)
    assert setting(wire.tab) == (DEFAULTS, None, "unsteered")


def test_an_action_with_only_a_mode_steers_nothing(wire):
    wire.act(mode="read_only")
    assert (setting(wire.tab)[2], wire.tab.mode) == ("unsteered", "read_only")


def test_a_repeat_of_an_earlier_action_does_not_shorten_read_only(wire, monkeypatch):
    now = time.time()
    first = action(seq=1, ttl=5, mode="read_only", mode_until=now + 10)
    for each in first, action(seq=2, ttl=5, mode="read_only", mode_until=now + 60), first:
        wire.deliver(each)
    monkeypatch.setattr(service_time, "uptime", lambda: uptime() + 59)
    assert (wire.tab.action, wire.tab.mode) == (None, "read_only")
    monkeypatch.setattr(service_time, "uptime", lambda: uptime() + 61)
    assert wire.tab.mode == "normal"


def test_members_take_their_own_setting(wire):
    members = {"extract": MemberSetting(effort=0.9, knobs={"examples": 9})}
    wire.act(effort=0.2, knobs={"model": "large"}, members=members | {"b": MemberSetting(alpha=1)})
    assert setting(wire.tab, member="extract")[:2] == ({"examples": 9, "model": "large"}, 0.9)
    assert setting(wire.tab, member="b")[:2] == ({"examples": 3, "model": "large"}, 0.2)


def test_a_conversation_keeps_its_arm_and_a_holdout_keeps_its_own_knobs(wire):
    wire.act(effort=0.8, knobs={"examples": 8}, arms={"holdout": Arm(share=0.25)})
    first = [setting(wire.tab, conversation=f"c{n}") for n in range(400)]
    assert first == [setting(wire.tab, conversation=f"c{n}") for n in range(400)]
    seen = Counter((knobs["examples"], effort, arm) for knobs, effort, arm in first)
    assert set(seen) == {(3, None, "holdout"), (8, 0.8, "steered")}
    assert 70 < seen[3, None, "holdout"] < 130


def test_scores_made_inside_a_turn_follow_it_and_join(wire):
    setting(wire.tab)
    with wire.tab.turn() as turn:
        turn.score(0.5)
        wire.tab.score(0.6, trace=turn.trace, judge="other")
        turn.call("m", tokens_in=5)
        assert [event["type"] for event in wire.events()] == ["turn", "call"]
    assert [event["type"] for event in wire.events()[2:]] == ["turn", "score", "score"]
    engine = trimtab.Engine()
    for event in wire.events():
        engine.feed(event)
    counts = engine.reports()[0].counts
    assert (counts.scores, counts.unjoined, counts.tokens_in) == (2, 0, 5)


def test_entering_a_turn_again_loses_no_score(wire):
    with wire.tab.turn() as turn:
        turn.score(0.1)
        with turn:
            turn.score(0.2)
    with turn:
        turn.score(0.3)
    assert [event.get("value") for event in wire.events()] == [None, 0.1, 0.2, 0.3]


def test_closing_inside_a_turn_keeps_its_scores(wire):
    with wire.tab.turn() as turn:
        turn.score(0.5)
        wire.tab.close()
    assert [event["type"] for event in wire.events()] == ["turn", "score"]


def test_a_late_score_does_not_take_the_present_time_or_version(wire):
    wire.tab.score(0.9, trace="last-week")
    wire.tab.score(0.9)
    late, fresh = wire.events()
    assert late.keys() == {"type", "agent", "id", "trace", "value"}
    assert (fresh["version"], fresh["ts"]) == ("v1", pytest.approx(time.time(), abs=60))


def test_an_event_is_copied_and_keeps_what_it_was_given(wire):
    event = {"type": "turn", "id": "mine", "ts": 1e9, "agent": "other", "slots": {"size": "s"}}
    original = json.loads(json.dumps(event))
    wire.tab.emit(event)
    assert event == original
    event["slots"]["size"] = "xl"
    assert wire.events() == [original]


def test_what_cannot_be_sent_is_counted_and_logged_but_never_raised(wire, caplog):
    wire.tab.score(object())
    wire.tab.emit({"type": "turn", "case": "x" * 100_000})
    wire.tab.emit({"type": "turn", "agent": 7})
    wire.tab.score(np.float32(0.5))
    assert [event["value"] for event in wire.events()] == [0.5]
    assert wire.tab.stats == (1, 0, 0, 3)
    assert "object cannot be a field's value" in caplog.text


def test_tool_arguments_and_results_leave_only_as_hashes(wire):
    with wire.tab.turn() as turn:
        turn.tool("find", args={"q": "secret", "n": 1}, result="secret")
        turn.tool("find", args={"n": 1, "q": "secret"}, result=[])
        turn.tool("find", args={"q": "other"}, error=TimeoutError("secret"))
    one, same, other = wire.events("tool")
    assert one["args"] == same["args"] != other["args"]
    assert (same["size"], other["status"], other["error"]) == (0, "error", "retryable")
    assert "secret" not in json.dumps(wire.events())


def test_a_turn_reports_its_failure_and_lets_it_through(wire):
    with pytest.raises(ConnectionResetError), wire.tab.turn(index=4) as turn:
        turn.slots, turn.resamples = {"tone": "formal"}, 1
        raise ConnectionResetError
    (event,) = wire.events()
    assert (event["error"], event["index"], event["resamples"]) == ("retryable", 4, 1)
    assert event["slots"] == {"tone": "formal"}


def test_errors_are_sorted_by_status_and_then_by_type():
    def failure(name, **attributes):
        return type(name, (Exception,), attributes)()

    assert classify(failure("APIError", status_code=429)) == "rate_limit"
    assert classify(failure("HTTPError", response=failure("R", status_code=403))) == "permission"
    assert classify(failure("APIConnectionError")) == "retryable"
    assert classify(json.JSONDecodeError("", "", 0)) == "parameter"
    assert classify(ToolError("busy", "retryable")) == "retryable"
    assert classify(ZeroDivisionError()) == "fatal"


def test_the_trace_comes_from_the_enclosing_turn_or_the_active_span(wire):
    with TracerProvider().get_tracer("test").start_as_current_span("request") as span:
        assert wire.tab.turn().trace == f"{span.get_span_context().trace_id:032x}"
    with wire.tab.turn(conversation="c") as whole:
        with wire.tab.turn(member="extract") as part:
            assert (part.trace, part.conversation) == (whole.trace, "c")
        assert current_turn() is whole
    assert wire.tab.turn().trace != whole.trace


def test_concurrent_tasks_each_have_their_own_turn(wire):
    async def reply():
        async with wire.tab.turn() as turn:
            await asyncio.sleep(0)
            return current_turn() is turn and turn.trace

    async def main():
        async with wire.tab:
            return await asyncio.gather(*(reply() for _ in range(20)))

    assert sorted(asyncio.run(main())) == sorted({turn["trace"] for turn in wire.events()})


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("localhost:9092", {}, "must begin with"),
        ("kafka://app:hunter2@bad host", {}, "a Kafka address reads"),
        ("http://app:hunter2@127.0.0.1", {}, "an HTTP address reads"),
        ("http://127.0.0.1:1", {"agent": ""}, "agent must be"),
        ("http://127.0.0.1:1", {"token": "hunter2\nX: y"}, "token must be"),
        ("kafka://127.0.0.1:1", {"env": "a.b"}, "env"),
    ],
)
def test_a_bad_argument_is_named_and_a_secret_is_not(url, options, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        connect(url, **options)
    assert "hunter2" not in str(raised.value)


def test_connecting_loads_nothing_heavy():
    script = """
import sys
from tests.support.processes import free_port
from trimtab.client.client import connect
for scheme in "http", "kafka":
    connect(f"{scheme}://127.0.0.1:{free_port()}", agent="a").close()
print(*{"faust", "numpy", "scipy", "aiohttp", "tenacity", "opentelemetry"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""

"""Whatever a model sends, and in whatever order, these never reach a tool."""

import asyncio
import json
from typing import Annotated, Literal

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from msgspec import Meta

from tests.support.client import Wire
from trimtab.client.guard import Budget, Task, Tool, shorten

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)
near_misses = st.sampled_from([-1, 0, 100, 101, 50.0, 0.5, "7", "101", "NaN", "1e999", "true"])
languages = st.sampled_from(["en_US", "EN_US", "English", "Elvish", "\ud800"])
plausible = st.fixed_dictionaries(
    {"volume": st.integers(-20, 120) | near_misses},
    optional={
        "gain": near_misses | st.floats(),
        "languages": st.lists(languages, max_size=3),
        "extra": anything,
    },
)
wild = anything | st.dictionaries(st.sampled_from(["volume", "gain", "languages"]), anything)


def configure(
    volume: Annotated[int, Meta(ge=0, le=100)],
    gain: Annotated[float, Meta(ge=0, le=1)] | None = None,
    languages: Annotated[list[Literal["en_US", "zh_CN"]], Meta(max_length=2)] = (),
):
    assert type(volume) is int and 0 <= volume <= 100
    assert gain is None or (type(gain) is float and 0 <= gain <= 1)
    assert len(languages) <= 2 and set(languages) <= {"en_US", "zh_CN"}


CONFIGURE = Tool("configure", configure, aliases={"languages": {"English": "en_US", "Elvish": "x"}})


@pytest.mark.parametrize("kind", [plausible, plausible.map(json.dumps), wild])
@settings(max_examples=150, deadline=None)
@given(data=st.data())
def test_no_invalid_argument_reaches_a_tool(kind, data):
    args = data.draw(kind)
    result = Task([CONFIGURE]).call("configure", args)
    event(result.status)
    assert result.error is None
    assert result.status in ("ok", "ask", "retry")


EFFECTS = "read", "write", "dangerous"
steps = st.lists(
    st.sampled_from(["normal", "normal", "read_only", "halted"])
    | st.tuples(
        st.sampled_from([*EFFECTS, "undeclared", *["dangerous"] * 3]),
        st.sampled_from(["a", "b"]),
        st.sampled_from([0, 0, 0, 0, 1, 2, None, True, "yes", "9e99-0.0"]),  # n tokens back
        st.booleans(),
    ),
    min_size=10,
    max_size=25,
)


@settings(max_examples=100, deadline=None)
@given(steps)
def test_a_tool_runs_exactly_when_its_mode_and_confirmation_allow(steps):
    ran, issued, unused, mode = [], [], {}, "normal"

    def declare(effect):
        return Tool(effect, lambda target: ran.append((effect, target)), effect=effect)

    wire = Wire()
    with wire.tab, wire.tab.turn():
        task = Task(map(declare, EFFECTS), budget=Budget(repeats=None))
        for step in steps:
            if isinstance(step, str):
                wire.act(mode=(mode := step))
                continue
            name, target, token, is_async = step
            if type(token) is int and issued:
                token = issued[-1 - token % len(issued)]
            call = task.acall if is_async else task.call
            result = call(name, {"target": target}, confirmation=token)
            result = asyncio.run(result) if is_async else result
            allowed = name in {"normal": EFFECTS, "read_only": ["read"], "halted": []}[mode]
            if allowed and name == "dangerous":
                allowed = isinstance(token, str) and unused.get(token) == target
                event(f"confirmed: {allowed}")
                if allowed:
                    del unused[token]
            assert ran == [(name, target)] * allowed
            ran.clear()
            if result.confirmation:
                issued.append(result.confirmation)
                unused[result.confirmation] = target


def documents(keys):
    return st.recursive(
        st.integers(1) | st.text("ab ", min_size=1, max_size=60),
        lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(keys), inner),
        max_leaves=20,
    ).map(lambda inner: {"result": inner, "id": 7})


def leaves(value, inside=False):
    """Each plain value with whether it is part of an error; marks are left out."""
    if isinstance(value, dict):
        fields = ((k, v) for k, v in value.items() if k != "_omitted")
        return [leaf for k, v in fields for leaf in leaves(v, inside or k == "error")]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, inside)]
    return [(value, inside)]


@settings(deadline=None)
@given(documents(["a", "bb", "error"]), st.integers(0, 300))
def test_shortening_keeps_values_whole_and_errors_intact_and_marks_any_cut(result, size):
    before, after = leaves(result), leaves(short := shorten(result, size))
    assert set(after) <= set(before)
    assert [leaf for leaf in after if leaf[1]] == [leaf for leaf in before if leaf[1]]
    assert short == result or "_omitted" in json.dumps(short)


@settings(deadline=None)
@given(documents(["a", "bb", "ccc"]), st.integers(40, 300))
def test_a_result_with_no_error_is_made_to_fit(result, size):
    assert len(json.dumps(shorten(result, size), separators=(",", ":"))) <= size


def test_text_is_cut_between_lines_and_json_text_between_fields():
    log = "\n".join(f"line {n}" for n in range(100)) + "\nFAILED"
    assert shorten(log, 60) == "line 0\nline 1\n[769 characters omitted]\nline 99\nFAILED"
    text = json.dumps({"id": 1, "body": "x" * 99, "total": "9" * 60})
    assert json.loads(shorten(text, 20, keep=["total"])).keys() == {"total", "_omitted"}

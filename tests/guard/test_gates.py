import asyncio
import enum
import time
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pydantic
import pytest
from msgspec import Meta

from trimtab.client.guard import Confirmations, Guard, Intent, Task, Tool, recall, tool


@tool(aliases={"language": {"English": "en_US"}, "volume": {"max": 100}}, ask={"screen": "Which?"})
def configure(
    screen: Literal["main", "side"],
    language: Literal["en_US", "zh_CN"] | None = None,
    volume: Annotated[int, Meta(ge=0, le=100)] = 50,
):
    return screen, language, volume


@tool(effect="dangerous")
def wipe(disk: str):
    return f"wiped {disk}"


@tool(effect="read")
def look():
    return "fine"


GUARD = Guard({"display": Intent([configure, look], turns=2), "admin": [wipe]}, classify=str)


def verdicts(wire):
    return [(event["gate"], event["verdict"]) for event in wire.events("gate")]


def test_a_request_out_of_scope_is_refused_with_no_tool(wire):
    with wire.tab.turn():
        task = GUARD.begin("pizza", [("display", 1)])
    assert (task.tools, task.history, task.proceed()) == ([], [], False)
    assert task.refusal == "I can only help with: display, admin."
    assert task.call("look").status == "blocked"
    assert verdicts(wire) == [("scope", "blocked"), ("tools", "blocked")]


def test_an_intent_brings_its_own_tools_and_history(wire):
    with wire.tab.turn() as turn:
        task = GUARD.begin(
            "display", [("display", 1), ("display", 2), ("admin", 3), ("display", 4)]
        )
        assert (task.tools, task.history) == ([configure, look], [2, 4])
        assert task.call("configure", '{"screen": "main"}').value == ("main", None, 50)
    assert verdicts(wire) == [
        ("scope", "pass"),
        ("memory", "corrected"),
        *((gate, "pass") for gate in ("tools", "form", "values", "confirmation")),
    ]
    assert {event["trace"] for event in wire.events()} == {turn.trace}
    assert "Tools: configure, look" in task.call("wipe", {"disk": "a"}).text
    assert recall([("a", 1)], "a", 0) == []


def test_an_answer_to_a_question_keeps_its_intent_and_a_classifier_may_be_async():
    async def classify(request):
        return "admin"

    guard = Guard({"admin": [wipe], "display": [look]}, classify)
    assert asyncio.run(guard.abegin("anything")).intent == "admin"
    assert guard.begin("the big one", intent="display").tools == [look]
    with pytest.raises(TypeError, match="use abegin"):
        guard.begin("anything")


@pytest.mark.parametrize(
    ("args", "expected", "gate"),
    [
        ({"colour": "red"}, {}, "form"),
        ({"volume": "30"}, {"volume": 30}, "form"),
        ({"volume": None}, {}, "form"),
        ({"language": " english"}, {"language": "en_US"}, "values"),
        ({"language": "ZH_cn"}, {"language": "zh_CN"}, "values"),
        ({"volume": "max"}, {"volume": 100}, "values"),
    ],
)
def test_what_plainly_means_a_valid_call_is_corrected(args, expected, gate):
    task = Task([configure])
    result = task.call("configure", {"screen": "main"} | args)
    assert (result.status, result.args) == ("ok", {"screen": "main"} | expected)
    assert [name for name, verdict in task.verdicts.items() if verdict != "pass"] == [gate]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ({"volume": 3}, "ask", "Which?"),
        ({"screen": None}, "ask", "Which?"),
        ({"screen": "main", "volume": 999}, "retry", "999: it must be at least 0 and at most 100"),
        ({"screen": "main", "volume": "999"}, "retry", "at most 100"),
        ({"screen": "main", "language": "Klingon"}, "retry", 'one of ["en_US", "zh_CN"]'),
        ({"screen": "main", "volume": True}, "retry", '"integer"'),
        ('{"screen": "main", "volume": NaN}', "retry", "JSON object"),
        ('{"screen": ', "retry", "JSON object"),
        ([1], "retry", "it is a list"),
    ],
)
def test_anything_else_becomes_a_question_or_advice(args, status, words):
    result = configure.check(args)
    assert result.status == status
    assert words in result.message


class Seat(enum.Enum):
    AISLE = "aisle"


@dataclass
class Guest:
    name: str


def test_a_tool_gets_the_types_that_it_names():
    def book(day: date, seat: Seat, guests: list[Guest]):
        return day, seat, guests

    args = {"day": "2030-01-02", "seat": "Aisle", "guests": [{"name": "A", "extra": 1}]}
    assert Task([book]).call("book", args).value == (date(2030, 1, 2), Seat.AISLE, [Guest("A")])
    assert Task([book]).call("book", args | {"day": "tomorrow"}).status == "retry"


def test_a_bound_that_would_not_be_enforced_is_refused_when_declared():
    class Volume(pydantic.BaseModel):
        level: Annotated[int, pydantic.Field(le=100)]

    def set_volume(level: Annotated[int, pydantic.Field(le=100)]):
        return level

    with pytest.raises(TypeError, match="cannot check 'level'"):
        tool()(set_volume)
    with pytest.raises(ValueError, match="'levle', which is not a parameter"):
        Tool("x", schema=Volume.model_json_schema(), aliases={"levle": {}})
    assert (
        tool(schema=Volume.model_json_schema())(set_volume).check({"level": 101}).status == "retry"
    )


def test_a_confirmation_allows_that_call_once(wire):
    with wire.tab.turn():
        asked = Task([wipe]).call("wipe", {"disk": "a"})
        assert asked.confirmation not in asked.text + repr(asked)
        statuses = [
            Task([wipe]).call("wipe", {"disk": disk}, confirmation=asked.confirmation).status
            for disk in "baa"
        ]
    assert statuses == ["confirm", "ok", "confirm"]
    assert [event["status"] for event in wire.events("tool")] == ["paused"] * 2 + ["ok", "paused"]


def test_a_confirmation_is_tied_to_its_secret_conversation_and_time(monkeypatch):
    token = Confirmations("shared").issue("wipe", {}, "c1")
    assert not Confirmations().redeem(token, "wipe", {}, "c1")
    assert not Confirmations("shared").redeem(token, "wipe", {}, "c2")
    assert not Confirmations("shared").redeem("9" + token, "wipe", {}, "c1")
    assert Confirmations("shared").redeem(token, "wipe", {}, "c1")
    later = time.time() + 902
    monkeypatch.setattr(time, "time", lambda: later)
    assert not Confirmations("shared").redeem(token, "wipe", {}, "c1")


def test_modes_and_stops_apply_in_the_middle_of_a_task(wire):
    with wire.tab.turn() as turn:
        task = GUARD.begin("display")

        def statuses(**action):
            wire.act(**action)
            return task.call("look").status, task.call("configure", {"screen": "main"}).status

        assert statuses(mode="read_only", shadow=True) == ("ok", "blocked")
        assert statuses(mode="halted") == ("blocked", "blocked")
        assert statuses(stop=["another"]) == ("ok", "ok")
        assert statuses(stop=[turn.trace]) == ("stopped", "stopped")
        assert statuses() == ("stopped", "stopped")
    assert {gate for gate, verdict in verdicts(wire) if verdict == "blocked"} == {"mode"}


class Folder(pydantic.BaseModel):
    name: str = "root"
    children: list["Folder"] = []


@pytest.mark.parametrize(
    "schema",
    [
        Folder.model_json_schema(),
        {"allOf": [{"properties": {"name": {"type": "string"}}, "required": ["name"]}]},
        {"anyOf": [{"required": ["name"]}, {"required": ["path"]}]},
    ],
)
def test_parameters_declared_behind_a_reference_or_a_union_are_not_extra(schema):
    result = Tool("make", schema=schema).check({"name": "logs", "force": True})
    assert (result.status, result.args) == ("ok", {"name": "logs"})


def test_a_parameter_may_default_to_a_list():
    def find(fields: list[str] = ["name"]):  # noqa: B006
        return fields

    task = Task([find])
    assert (task.call("find").value, task.call("find", {"fields": []}).value) == (["name"], [])
    assert task.call("find", {"fields": [1]}).status == "retry"

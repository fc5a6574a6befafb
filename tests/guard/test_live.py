"""Guarded agents against a running service."""

import itertools
import sys
from pathlib import Path
from typing import Annotated

from msgspec import Meta

import trimtab
from trimtab.client.guard import Budget, Guard, Task, Tool

EXAMPLE = Path(__file__).parents[2] / "examples" / "meeting_room.py"


def test_an_agent_is_degraded_to_read_only_and_restored(serve):
    service = serve(config={"defaults": {"window": "2s", "read_only": {"hold": "2s"}}})
    written = []

    def set_volume(level: Annotated[int, Meta(le=100)]):
        written.append(level)

    def find(level: Annotated[int, Meta(le=100)]):
        return level

    guard = Guard({"sound": [set_volume, Tool("find", find, effect="read")]}, classify=str)

    def ask(name, level):
        with tab.turn():
            return guard.begin("sound").call(name, {"level": level}).status

    with trimtab.connect(service.url, "room") as tab:
        assert ask("set_volume", 1) == "ok"
        service.wait_for(lambda: [ask("set_volume", 999) for _ in range(5)][-1] == "blocked")
        assert (ask("set_volume", 2), ask("find", 2)) == ("blocked", "ok")
        (alert,) = service.wait_for(lambda: service.firing("ReadOnlyEngaged"))
        assert "values" in alert["summary"]

        service.wait_for(lambda: ask("find", 3) == ask("set_volume", 3) == "ok", "recovery")
        service.wait_for(lambda: not service.firing("ReadOnlyEngaged"))
    assert written == [1, 3]


def test_a_budget_spent_by_one_client_stops_the_task_in_another(serve):
    service = serve(config={"defaults": {"budget": {"tokens": 100}}})
    with (
        trimtab.connect(service.url, "team") as planner,
        trimtab.connect(service.url, "team") as worker,
        worker.turn(trace="job"),
    ):
        task, numbers = Task([Tool("step", lambda n: n)], budget=Budget()), itertools.count()
        task.spend(tokens_in=60)
        assert task.call("step", {"n": next(numbers)}).status == "ok"
        with planner.turn(trace="job") as turn:
            turn.call(tokens_in=60)
        service.wait_for(lambda: task.call("step", {"n": next(numbers)}).status == "stopped")
    assert "runaway" in task.stopped


def test_the_meeting_room_takes_turn_16_through_all_six_gates(serve, spawn):
    service = serve()
    example = spawn([sys.executable, EXAMPLE, service.url])
    assert example.wait() == 0
    turn_16 = " ".join(example.output().partition("16 >")[2].split())
    assert "The main screen is now in en_US. Turn 16 saw 3 of 15 earlier turns" in turn_16
    gates = (
        "scope pass memory corrected tools pass form corrected values corrected confirmation pass"
    )
    assert gates in turn_16
    service.wait_for(lambda: service.report("meeting-room")["counts"]["turns"] == 16)
    assert service.report("meeting-room")["counts"]["rejects"] == 0

import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import trimtab
from tests.groups.test_consistency import BAD, GOOD, REFERENCE
from tests.support.panel import MEMBERS, Panel
from trimtab.wire.outputs import Action, Decision


def test_with_no_action_it_is_a_majority_and_with_no_round_it_sends_nothing(wire):
    fused = wire.tab.fuse({"a": "Yes", "b": ("yes.", 0.6), "c": ("no", 1.0), "d": None})
    assert (fused.answer, fused.escalate, fused.basis) == ("Yes", False, "weight")
    assert not wire.events()


def test_a_label_is_what_is_compared_and_sent_and_the_prose_stays(wire):
    votes = {"a": "Refund it, since...", "b": "Deny it", "c": "Refund at once"}
    fused = wire.tab.fuse(votes, round="r", label=lambda prose: prose.split()[0])
    assert fused.answer == votes["a"]
    said = [event.get("answer") or event["applied"] for event in wire.events()]
    assert said == ["Refund", "Refund", "Deny", "Refund"]


@pytest.mark.parametrize("vote", [("x", 90), ("x",), {"verdict": "x"}])
def test_a_bad_vote_names_the_member(wire, vote):
    with pytest.raises(ValueError, match=r"^b's "):
        wire.tab.fuse({"a": ("x", 0.9), "b": vote})


def test_the_client_and_the_engine_reach_the_same_decisions(wire):
    engine = trimtab.Engine({"defaults": {"group": {"members": MEMBERS, "labels": {"A": ["B"]}}}})
    panel, fed, compared = Panel(1, skill={"a": 0.9, "b": 0.7, "c": 0.4, "d": 0.3, "e": 0.3}), 0, 0
    for number in range(80):
        votes = {m: (a, panel.random.random()) for m, a in panel.ballots().items()}
        fused = wire.tab.fuse(votes, round=str(number))
        wire.tab.emit({"type": "outcome", "round": str(number), "answer": panel.truth})
        events, fed = wire.events()[fed:], fed + 7
        for output in [output for event in events for output in engine.feed(event)]:
            if isinstance(output, Action):
                wire.deliver(msgspec.json.decode(msgspec.json.encode(output), type=Action))
            elif isinstance(output, Decision) and number:
                assert (output.answer, output.applied) == (fused.answer, fused.answer)
                assert (output.weights, output.escalate) == (fused.weights, fused.escalate)
                compared += 1
    assert compared == 79 and fused.weights["a"] > fused.weights["e"]


def test_a_turn_reports_its_first_draw_and_its_resamples(wire):
    with wire.tab.turn():
        trimtab.Reference(REFERENCE).resample(iter([BAD, GOOD]).__next__, dict)
    (turn,) = wire.events("turn")
    assert (turn["slots"]["unit"], turn["resamples"]) == ({"1 l": 1.0}, 1)


def test_the_example_learns_weights_from_a_live_service(serve):
    folder = Path(__file__).parents[2] / "examples" / "panel"
    served = serve(config=(folder / "config.yaml").read_text())
    command = [sys.executable, folder / "panel.py", served.url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "fused" in printed
    members = served.report("review-panel", events=2000)["group"]["members"]
    assert max(members, key=lambda name: members[name]["weight"]) == "expert"

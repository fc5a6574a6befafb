import json

import pytest
from click.testing import CliRunner

from trimtab.cli import main
from trimtab.offline.trace import MAX_STEPS, TracePicker
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Action, MemberSetting, Rollout, Split

TRACE = "task/é 1"
TASK = [
    {"type": "score", "turn": "reply", "value": 0.2, "ts": 9, "trace": None},
    {"type": "call", "member": "plan", "model": "small", "ts": 1, "truncated": "silent"},
    {"type": "gate", "member": "act", "gate": "values", "verdict": "corrected", "ts": 2},
    {"type": "tool", "member": "act", "tool": "a\x1b[2J", "error": "retryable", "ts": 3},
    {"type": "turn", "id": "reply", "ts": 4},
    {"type": "turn", "id": "reply", "ts": 4},
    {"type": "turn", "trace": TRACE + "0", "ts": 5},
]


def task(start):
    return [{"agent": "a", "trace": TRACE} | each | {"ts": start + each["ts"]} for each in TASK]


def trace(*arguments, events=()):
    lines = "\n".join(map(json.dumps, events))
    return CliRunner().invoke(main, ["trace", *arguments], input=lines, catch_exceptions=False)


def test_a_file_gives_one_task_in_order_with_its_marks():
    assert trace(TRACE, "-", events=task(1_750_000_000)).stdout.splitlines() == [
        "trace task/é 1, from 2025-06-15 15:06:41Z",
        "    +0.000s  a/plan  call     small  [truncated: silent]",
        "    +1.000s  a/act   gate     values corrected  [corrected]",
        "    +2.000s  a/act   tool     a\\x1b[2J  [error: retryable]",
        "    +3.000s  a       turn",
        "    +8.000s  a       score    value=0.2",
    ]


def test_attributes_are_shown_whatever_is_wrong_with_them():
    attributes = {"tenant": "t3", "seats": 3.0, "nested": {"no": "use"}}
    events = [{"type": "turn", "agent": "a", "trace": TRACE, "ts": 9, "attributes": attributes}]
    assert trace(TRACE, "-", events=events).stdout.endswith("turn     tenant=t3 seats=3\n")
    (step,) = json.loads(trace(TRACE, "-", "--json", events=events).stdout)["steps"]
    assert step["event"]["attributes"] == attributes


@pytest.mark.parametrize(
    ("arm", "task", "knobs"),
    [
        ("v2", "easy", {"examples": 3, "model": "small", "prompt": "v2"}),
        ("steered", "easy", {"examples": 3, "model": "small"}),
        ("steered", "hard", {"examples": 3}),
    ],
)
def test_a_turn_has_the_knobs_of_its_candidate_and_of_the_promotions_beneath(arm, task, knobs):
    cheap = Split(name="cheap", knobs={"model": "small"}, share=0, by="task", shares={"easy": 1})
    trial = Rollout(name="v2", knobs={"prompt": "v2"}, share=0.1, state="ramping", beneath=[cheap])
    given = {"knobs": {"examples": 3}, "rollout": trial}
    action = Action(agent="a", ts=1, id="", seq=1, ttl=60, reason="", **given)
    turn = {"type": "turn", "agent": "a", "trace": "t", "ts": 2.0, "arm": arm}
    picker = TracePicker("t")
    picker.add(Logged(0, 0, 2, binary=json.dumps(turn | {"attributes": {"task": task}}).encode()))
    assert [step.knobs for step in picker.timeline([action]).steps] == [knobs]


def test_an_event_stamped_in_milliseconds_is_no_step():
    assert trace(TRACE, "-", events=task(1_750_000_000_000)).exit_code == 1


def test_an_unknown_trace_exits_with_1():
    result = trace("other", "-", events=task(0))
    assert (result.exit_code, "no event" in result.stderr) == (1, True)


def test_the_retained_log_and_its_export_give_the_knobs_in_force(serve, tmp_path):
    control = {"setpoint": 0.9, "knobs": {"examples": {"from": 1, "to": 10}}}
    service = serve(config={"agents": {"a": {"control": control}}})
    service.post("/v1/commands", {"op": "set", "agent": "a", "knobs": {"examples": 7}})
    events = task(service.wait_for(lambda: service.action("a"))["ts"])
    service.send(events[::-1])
    live = trace(TRACE, "--url", service.url, "--agent", "a", "--json").stdout
    assert [step["knobs"] for step in json.loads(live)["steps"]] == [{"examples": 7}] * 5
    (log := tmp_path / "log").write_bytes(service.request("/v1/export").body)
    assert trace(TRACE, str(log), "--config", str(service.config), "--json").stdout == live
    assert "knobs    examples=7" in trace(TRACE, "--url", service.url).stdout


def collected(events, actions=()):
    collector = TracePicker("t")
    record = json.dumps([{"agent": "a", "trace": "t", "type": "turn"} | e for e in events])
    collector.add(Logged.of(0, 0, 100, record.encode()))
    return collector.timeline(actions)


def test_a_turn_keeps_the_knobs_that_it_began_with():
    def action(ts, effort, **more):
        fixed = {"agent": "a", "id": "", "seq": ts, "ttl": 50, "reason": ""}
        return Action(ts=ts, effort=effort, knobs={"n": ts}, **fixed, **more)

    members = {"m": MemberSetting(effort=1, knobs={"k": 1})}
    actions = [action(10, 0.2), action(20, 0.4, members=members, mode="read_only", mode_until=30)]
    steps = collected(
        [
            {"ts": 5},
            {"ts": 21, "id": "slow", "effort": 0.2},
            {"ts": 22, "type": "call", "turn": "slow"},
            {"ts": 23, "arm": "unsteered"},
            {"ts": 24, "member": "m"},
            {"ts": 40},
            {"ts": 90},
        ],
        actions,
    ).steps
    assert [s.knobs for s in steps] == [None, {"n": 10}, {"n": 10}, None, {"k": 1}, {"n": 20}, None]
    assert [s.mode for s in steps] == ["normal", *["read_only"] * 4, "normal", "normal"]


def test_a_runaway_task_is_cut_and_says_so():
    timeline = collected([{}] * (MAX_STEPS + 3))
    assert (len(timeline.steps), timeline.left_out) == (MAX_STEPS, 3)

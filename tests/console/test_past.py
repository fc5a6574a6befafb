"""What the engine keeps of an agent's past."""

import random

import msgspec
import pytest

from tests.support.engine import DAY, HOUR, START, Bench
from trimtab.offline.trace import TracePicker
from trimtab.processors.engine import trail
from trimtab.processors.engine.past import Past
from trimtab.processors.store.blob import Blob
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Alert, Audit

CONTROL = {"setpoint": 0.85, "knobs": {"examples": {"from": 1, "to": 10}}}
STEERED = {"defaults": {"floor": 0.7, "control": CONTROL}}


def stored(bench):
    bench.restart()
    return Past.stored("a", bench.stored)


def test_every_command_alert_and_move_is_whole_after_a_restart():
    bench, draw = Bench(STEERED), random.Random(0)
    for n in range(400):
        bench.score(0.4 if n < 200 else 0.95, after=1)
    for n in range(40):
        reason = draw.randbytes(500).hex()
        bench.command("set", knobs={"examples": 2 + n % 8}, reason=reason)
        bench.wait(120)
        if n % 7 == 0:
            bench.restart()
    kept = stored(bench).trail
    for lane, kind in ("commands", Audit), ("alerts", Alert):
        emitted = [o for o in bench.outputs if type(o) is kind and o.agent == "a"]
        assert [each.id for each in kept.entries(lane)] == [each.id for each in emitted] != []
    assert kept.entries("commands")[-1].command.reason == reason
    moves = [a for a in bench.actions if not a.reason.startswith("renewed")]
    assert len(moves) < len(bench.actions)
    assert [(a.ts, a.knobs) for a in kept.actions()] == [(a.ts, a.knobs) for a in moves]
    assert kept.actions()[-1].ts + kept.actions()[-1].ttl > bench.now


def test_an_entry_never_takes_later_figures():
    bench = Bench()
    for _ in range(30):
        bench.send("score", value="high")
    bench.score(0.5)
    for _ in range(25):
        bench.send("score", value="high")
    bench.wait(400)
    [fired] = stored(bench).trail.entries("alerts")
    assert (fired.evidence["count"], bench.report().alerts[0].evidence["count"]) == (10, 25)


def test_an_action_that_ran_out_while_the_service_was_down_is_not_taken_as_in_force():
    bench = Bench(STEERED)
    bench.score(0.8)
    bench.command("set", knobs={"examples": 7})
    ran_out = bench.now + bench.actions[-1].ttl
    bench.now += HOUR
    bench.wait(4)
    *_, before, gap, after = stored(bench).trail.actions()
    assert (before.knobs, gap.knobs, after.knobs) == ({"examples": 7}, {}, {"examples": 7})
    assert (before.ts + before.ttl, gap.ts + gap.ttl) == (ran_out, after.ts)


@pytest.mark.parametrize(("gap", "reason_bytes"), [(1, 500), (DAY / 4, 1)])
def test_entries_go_only_by_age_or_for_room_and_the_trail_says_up_to_when(gap, reason_bytes):
    bench, draw = Bench(), random.Random(0)
    bench.score(0.8)
    bench.command("set", mode="halted")
    for _ in range(400):
        bench.now += gap
        bench.command("accept", reason=draw.randbytes(reason_bytes).hex())
    kept = stored(bench).trail
    log, given = kept.logs["commands"], [o for o in bench.outputs if type(o) is Audit]
    assert kept.entries("commands") == [audit for audit in given if audit.ts > log.cut]
    size = sum(len(page.packed.data) for page in log.pages) + len((log.filling or Blob()).data)
    assert size <= trail.CAPS["commands"]
    assert size > 0.85 * trail.CAPS["commands"] or log.cut < bench.now - trail.KEPT_FOR
    assert kept.actions()[0].mode == "halted"  # no other lane has suffered


def test_full_pages_leave_memory_with_their_checkpoint_and_stay_stored():
    bench, draw = Bench(), random.Random(0)
    bench.score(0.8)
    for _ in range(3):
        for _ in range(20):
            bench.command("accept", reason=draw.randbytes(500).hex())
        bench.stored |= bench.partition.checkpoint()
        assert not bench.partition.agents["a"].state.trail.is_at_hand
    bench.stored = {key: value for key, value in bench.stored.items() if value is not None}
    bench.restart()
    assert not bench.partition.agents["a"].state.trail.is_at_hand
    given = [output for output in bench.outputs if type(output) is Audit]
    assert stored(bench).trail.entries("commands") == given


def test_loaded_history_is_charted_by_its_own_time_with_its_band_and_its_gaps():
    bench, draw = Bench(), random.Random(0)
    for ts in range(int(START - 30 * DAY), int(START), 600):
        if not 10 * DAY < START - ts < 13 * DAY:
            bench.score(draw.gauss(0.5 if START - ts < 2 * DAY else 0.8, 0.05), ts=ts)
    [(kind, name, points)] = stored(bench).curves()
    assert (kind, name) == ("mean", "quality by default")
    assert (points[0].ts, points[-1].ts) == pytest.approx((START - 30 * DAY, START), abs=DAY / 2)
    [gap] = [point for point in points if point.mean is None]
    assert gap.ts == pytest.approx(START - 13 * DAY, abs=DAY / 2)
    points.remove(gap)
    assert all(p.low < p.mean < p.high for p in points if p.ts < START - 2.5 * DAY)
    assert {p.mean < 0.55 < p.low for p in points if p.ts > START - 1.5 * DAY} == {True}


def test_a_round_opens_like_a_trace():
    picker, vote = TracePicker("r2", "a"), {"type": "vote", "agent": "a", "answer": "B"}
    votes = [vote | {"round": f"r{n // 3}", "member": f"m{n}", "trace": f"t{n}"} for n in range(12)]
    picker.add(Logged.of(0, 0, START, msgspec.json.encode(votes)))
    assert [step.event.member for step in picker.timeline().steps] == ["m6", "m7", "m8"]

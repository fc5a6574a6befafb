import msgspec
import pytest

from tests.support.engine import DAY, HOUR, SECRET, Bench
from trimtab.processors.engine.partition import Partition
from trimtab.processors.engine.snapshot import FORMAT, SnapshotError
from trimtab.processors.signals.windows import Windows
from trimtab.wire.commands import Command, sign
from trimtab.wire.outputs import Audit
from trimtab.wire.topics import home_partition


def test_a_misplaced_event_counts_once_however_often_it_is_forwarded():
    home = home_partition("a", 3)
    away, there = Bench(number=(home + 1) % 3, of=3), Bench(number=home, of=3)
    away.append(b'[{"type":"call","agent":"a"},{"type":"call","agent":"a"}]')
    away.send("call")
    forwards = away.partition.forwards
    assert not away.partition.agents
    assert {forward.partition for forward in forwards} == {home}
    for forward in forwards[:2] + forwards + forwards:
        there.append(forward.record)
        there.restart()
    assert there.report().counts.calls == 3


def test_a_record_that_was_applied_before_a_checkpoint_is_skipped():
    bench = Bench()
    bench.send("call")
    bench.restart()
    bench.partition.apply(b'{"type":"call","agent":"a"}', bench.now, 0)
    assert bench.report().counts.calls == 1


def test_only_a_signed_and_recent_command_counts_and_only_once():
    bench = Bench()
    bench.score(1)
    command = Command(op="resume", agent="a", id="c1", ts=bench.now)
    for record in sign(command, "a guess"), sign(command, SECRET), sign(command, SECRET):
        bench.append(record)
    bench.now += HOUR
    bench.append(sign(msgspec.structs.replace(command, id="c2"), SECRET))
    assert [output.id for output in bench.outputs if isinstance(output, Audit)] == ["c1"]
    assert [reject.reason.split(":")[0] for reject in bench.rejects] == ["signature", "ts"]


def test_with_no_secret_every_command_is_refused():
    bench = Bench(secret=None)
    bench.append(sign(Command(op="pause", agent="a", ts=bench.now), ""))
    assert "signature" in bench.rejects[0].reason


def test_junk_agents_are_capped_and_then_expire_while_known_ones_are_unharmed():
    bench = Bench({"max_agents": 20, "agents": {"configured": {}}})
    for _ in range(200):
        bench.score(1)
    for number in range(2000):
        bench.score(1, agent=f"junk{number}")
    bench.score(1, agent="configured")
    bench.score(1)
    assert (len(bench.partition.agents), len(bench.rejects)) == (21, 1981)
    bench.restart()
    bench.now += 8 * DAY
    bench.wait(10)
    bench.restart()
    assert sorted(bench.partition.agents) == ["a", "configured"]
    assert bench.report().counts.scores == 201
    assert not [key for key in bench.stored if "junk" in key]


@pytest.mark.parametrize(
    ("kind", "field", "rest"),
    [
        ("score", "judge", {"value": 1}),
        ("score", "metric", {"value": 1}),
        ("score", "segment", {"value": 1}),
        ("score", "version", {"value": 1}),
        ("score", "member", {"value": 1}),
        ("score", "anchor", {"value": 1}),
        ("score", "conversation", {"value": 1}),
        ("score", "judge_version", {"value": 1}),
        ("score", "arm", {"value": 1}),
        ("turn", "version", {}),
        ("turn", "trace", {}),
        ("call", "model", {"error": "fatal"}),
        ("tool", "tool", {"status": "error"}),
        ("tool", "trace", {"tool": "t"}),
        ("vote", "round", {"member": "m", "answer": 1}),
        ("vote", "member", {"round": "r", "answer": 1}),
        ("gate", "gate", {"verdict": "pass"}),
        ("memory", "item", {"op": "admit"}),
    ],
)
def test_junk_names_do_not_grow_the_state(kind, field, rest):
    limits = {"ids": 50, "turns": 50, "streams": 4, "names": 4, "traces": 20}
    bench, sizes = Bench({"defaults": {"limits": limits, "budget": {"repeats": 3}}}), []
    for batch in range(2):
        for number in range(3000):
            bench.send(kind, **rest, **{field: f"junk-{batch}-{number:04}-" + "x" * 50})
        bench.wait(400)  # for the slices' batch to be tallied
        bench.restart()
        sizes.append(sum(map(len, bench.stored.values())))
    assert sizes[1] - sizes[0] < 3000  # under a byte for each new name


def test_a_checkpoint_rewrites_only_what_changed():
    bench = Bench({"defaults": {"limits": {"ids": 80}}})
    for number in range(15):
        bench.send("call", id=str(number))
        bench.send("call", agent="idle")
    assert any(key.startswith("blob/") for key in bench.partition.checkpoint())
    bench.send("call", id="one more")
    assert set(bench.partition.checkpoint()) == {"partition", "agent/a"}


def test_newer_or_damaged_state_is_refused():
    bench = Bench()
    bench.score(1)
    bench.restart()
    newer = {"partition": msgspec.msgpack.encode({"format": FORMAT + 1})}
    for change, message in (newer, "newer release"), ({"agent/a": b"\x81"}, "damaged"):
        with pytest.raises(SnapshotError, match=message):
            Partition(bench.config, bench.stored | change)


def test_a_changed_blob_is_refused():
    bench = Bench({"defaults": {"limits": {"ids": 80}}})
    for number in range(15):
        bench.send("call", id=str(number))
    bench.restart()
    key, blob = max(bench.stored.items(), key=lambda item: item[0].startswith("blob/"))
    with pytest.raises(SnapshotError, match="does not match its digest"):
        Partition(bench.config, bench.stored | {key: blob + b"x"})


def test_a_fault_in_a_processor_is_reported_and_does_not_stop_the_log(monkeypatch):
    monkeypatch.setattr(Windows, "on_work", lambda *_: 1 / 0)
    partition = Bench().partition
    partition.apply(b'{"type":"turn","agent":"a"}', 1e9, 0)
    partition.apply(b'{"type":"call","agent":"a"}', 1e9, 1)
    assert "internal error" in partition.outputs[-1].reason
    assert partition.report("a").counts.calls == 1


def test_partitions_tick_in_turn_and_each_keeps_its_pace():
    config, ticks = Bench().config, []
    for number in range(4):
        partition, times = Partition(config, number=number, of=4), set()
        for offset in range(24):
            partition.apply(b'{"type":"tick"}', 1000 + offset / 4, offset)
            times.add(partition.state.last_tick - 1000)
        ticks.append(sorted(times))
    assert ticks == [[0, 2, 4], [0, 0.5, 2.5, 4.5], [0, 1, 3, 5], [0, 1.5, 3.5, 5.5]]

"""A service that cannot do its work says so, and names the cause."""

import asyncio
import contextlib
import http.client
import os
import shutil
import socket
import sqlite3
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.support.processes import wait_until
from trimtab.cli import main
from trimtab.processors.engine.partition import Partition
from trimtab.streams.embedded.runtime import EmbeddedRuntime
from trimtab.streams.embedded.store import FILE_NAME, Writer
from trimtab.streams.service import pulse, tickets
from trimtab.streams.service.runtime import Listener, RuntimeHealth
from trimtab.wire.config.loader import Config
from trimtab.wire.records import TICK_RECORD

TURN = {"type": "turn", "agent": "a"}
NO_GRACE = "import trimtab.streams.service.tickets as t; t.GRACE = 0.5"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr(pulse, "time", fake)
    monkeypatch.setattr(tickets, "time", fake)
    return clock


@pytest.mark.parametrize(
    ("logged", "applied", "time_moves", "problem"),
    [
        (True, True, True, None),
        (False, False, False, "no tick could be written to the log of partition 0 for 20 s"),
        (True, False, False, "partition 0 is 20 s and 10 records behind its log"),
        (True, True, False, "the engine's clock has stood still in partition 0 for 20 s"),
    ],
)
def test_the_pulse_names_the_step_that_a_tick_did_not_pass(
    clock, logged, applied, time_moves, problem
):
    partition = Partition(Config())
    beat = pulse.Pulse(partition)
    beat.logged(0, clock.now)
    assert "waiting for a first tick" in beat.problem()
    partition.apply(TICK_RECORD, 1000.0, 0)
    assert beat.problem() is None
    for offset in range(1, 11):
        clock.now += 2
        if logged:
            beat.logged(offset, clock.now)
        if applied:
            partition.apply(TICK_RECORD, clock.now if time_moves else 1000.0, offset)
    assert beat.problem() == problem


def test_tickets_open_for_what_lasts_and_close_by_themselves(clock):
    emitted = []
    own = tickets.Tickets(Config().defaults, {"worker": "w"}, emitted.append)

    def after(seconds, health):
        clock.now += seconds
        own.review(health)
        return {alert.name: alert.summary for alert in own.firing()}

    assert after(10, RuntimeHealth("joining")) == {}
    assert "the disk is full" in after(30, RuntimeHealth("the disk is full"))["NotWatching"]
    unsaved = RuntimeHealth(None, {}, {0: 5, 3: 400}, "too few replicas")
    assert after(1, unsaved) == {
        "StateNotStored": "The state of partitions [3] is not being stored: too few replicas."
    }
    own.refused("no room")
    own.refused("no room")
    assert "no room (2 so far)" in after(1, RuntimeHealth())["RequestsRefused"]
    assert after(400, RuntimeHealth()) == {}
    assert [alert.state for alert in emitted] == ["firing", "resolved"] * 3
    assert all(map(own.owns, emitted))


def test_a_disk_that_hangs_is_not_taken_for_a_healthy_one(tmp_path, monkeypatch):
    thawed = threading.Event()

    async def scenario():
        runtime = EmbeddedRuntime(tmp_path, Config())
        task = asyncio.create_task(runtime.run(Listener(*[lambda *_: None] * 3)))
        while runtime.health().problem:
            await asyncio.sleep(0.01)
        monkeypatch.setattr(Writer, "append", lambda *_: thawed.wait())
        monkeypatch.setattr(pulse, "STALE", 0.1)
        await asyncio.sleep(0.2)
        problem = runtime.health().problem
        thawed.set()
        task.cancel()
        await asyncio.wait([task])
        return problem

    assert "no tick could be written" in asyncio.run(scenario())


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (shutil.rmtree, "No such file or directory"),
        (lambda data: os.truncate(data / FILE_NAME, 0), "to 0 bytes"),
        (lambda data: (data / f"{FILE_NAME}-wal").unlink(), "trimtab.db-wal: No such file"),
    ],
)
def test_nothing_is_acknowledged_into_a_file_that_has_gone(serve, alertmanager, harm, cause):
    service = serve("--alertmanager", alertmanager.url, patch=NO_GRACE)
    service.send([TURN])
    harm(service.data)
    for reply in service.request("/v1/events", TURN), service.request("/readyz"):
        assert reply.status == 503
        assert cause in reply.json()["error"]
    (ticket,) = wait_until(lambda: alertmanager.pages("NotWatching", severity="ticket"))
    assert cause in ticket["annotations"]["summary"]
    assert service.firing("NotWatching")


@pytest.mark.parametrize(("left", "cause"), [(FILE_NAME, "empty"), (f"{FILE_NAME}-wal", "missing")])
def test_what_is_left_of_a_database_is_not_taken_for_a_new_one(tmp_path, left, cause):
    (tmp_path / left).touch()
    result = CliRunner().invoke(main, ["serve", "--data", str(tmp_path), "--listen", "127.0.0.1:0"])
    assert result.exit_code == 1
    assert f"is damaged: it is {cause}" in result.stderr
    assert [(each.name, each.stat().st_size) for each in tmp_path.iterdir()] == [(left, 0)]


def test_corrupt_pages_of_the_log_are_named_and_stop_acknowledgements(serve):
    service = serve()
    for _ in range(30):
        service.send([TURN | {"pad": "x" * 1000}])
    service.child.stop()
    with contextlib.closing(sqlite3.connect(service.data / FILE_NAME)) as database:
        (size,) = database.execute("PRAGMA page_size").fetchone()
    with (service.data / FILE_NAME).open("r+b") as file:
        file.seek(file.read().index(b"x" * 1000) // size * size)
        file.write(b"\xff" * size)
    service.start()

    for path, body in ("/v1/traces/t", None), ("/v1/events", TURN), ("/readyz", None):
        reply = service.request(path, body)
        assert reply.status == 503
        assert "is damaged: database disk image is malformed" in reply.json()["error"]


def limit_files(soft, hard):
    return f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"


@contextlib.contextmanager
def connections(service, count, request):
    with contextlib.ExitStack() as stack:
        held = []
        for _ in range(count):
            held.append(stack.enter_context(socket.create_connection(("127.0.0.1", service.port))))
            with contextlib.suppress(OSError):
                held[-1].sendall(request)
        yield held


POLL = b"GET /v1/control/a?after=0&wait=200 HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_a_low_soft_limit_on_files_is_raised(serve):
    service = serve(patch=limit_files(256, 1024))
    with connections(service, 400, POLL) as held:
        assert service.request("/readyz").status == 200
        with pytest.raises(BlockingIOError):
            held[-1].recv(1, socket.MSG_DONTWAIT)
    assert "refusing" not in service.child.output()


@pytest.mark.parametrize("request_sent", [POLL, b""], ids=["long-polls", "idle"])
def test_more_connections_than_files_hold_up_no_probe_or_page(serve, alertmanager, request_sent):
    flags, config = ("--alertmanager", alertmanager.url), {"defaults": {"floor": 0.6}}
    service = serve(*flags, config=config, patch=limit_files(512, 512))
    with connections(service, 600, request_sent):
        service.wait_for(lambda: service.request("/healthz").status == 200)
        service.send([{"type": "score", "agent": "b", "value": 0.1}] * 60)
        wait_until(lambda: alertmanager.pages("QualityLow"))
        (ticket,) = wait_until(lambda: alertmanager.pages("RequestsRefused"))
    assert "a limit of 512 open files" in ticket["annotations"]["summary"]
    assert len(service.child.output().splitlines()) < 20


def test_stalled_bodies_share_a_cap_have_a_deadline_and_shut_nobody_out(serve):
    service = serve(
        patch="import trimtab.streams.service.http.uploads as u\n"
        "u.SHARED_BYTES, u.DEADLINE = 1 << 20, 3"
    )
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n\r\n"
    with connections(service, 8, head + b" " * 300_000) as held:
        service.send([TURN] * 1000)
        replies = [http.client.HTTPResponse(each) for each in held]
        answers = [(reply.begin() or reply.status, reply.read()) for reply in replies]
    assert {status for status, _ in answers} == {503}
    assert sum(b"hold over 1 MiB" in body for _, body in answers) == 5
    assert sum(b"did not arrive within 3 s" in body for _, body in answers) == 3
    assert service.wait_for(lambda: service.firing("RequestsRefused"))

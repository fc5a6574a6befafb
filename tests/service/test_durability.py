"""The embedded service through kills, full disks and files that it must not touch."""

import contextlib
import http.client
import json
import random
import resource
import sqlite3
import subprocess
import threading
import time

import msgspec
import pytest
from click.testing import CliRunner

from tests.support.processes import missing, trimtab
from trimtab.cli import main
from trimtab.streams.embedded.store import FILE_NAME

STEERED = {"control": {"setpoint": 0.85, "min_interval": 0, "knobs": {"n": {"from": 1, "to": 9}}}}
CONFIG = {"agents": {"support": {**STEERED, "floor": 0.6}}}


def scores(first, count, **fields):
    event = {"type": "score", "agent": "support", **fields}
    return [
        event | {"id": str(n), "value": random.Random(n).uniform(0.2, 0.6)}
        for n in range(first, first + count)
    ]


class Sender(threading.Thread):
    """Sends batches until told to stop, repeating any that was not acknowledged."""

    def __init__(self, service):
        super().__init__(daemon=True)
        self.service, self.acknowledged, self.done = service, 0, threading.Event()

    def run(self):
        while self.acknowledged < 6000:  # within the ids that an agent remembers
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.service.request("/v1/events", scores(self.acknowledged, 5)).status == 200:
                    self.acknowledged += 5
                    if self.done.is_set():
                        return
            time.sleep(0.002)

    def send_more(self):
        wanted = min(self.acknowledged + 200, 6000)
        self.service.wait_for(lambda: self.acknowledged >= wanted)


def run(*arguments):
    return subprocess.run(trimtab(*arguments), capture_output=True, text=True, check=False)


def test_counts_are_exact_through_kills_and_the_export_replays_the_same(serve, tmp_path):
    service = serve(config=CONFIG)
    sender = Sender(service)
    sender.start()
    for end in "kill", "stop", "kill":  # the stop leaves a checkpoint, which the last kill outruns
        sender.send_more()
        getattr(service.child, end)()
        service.start()
    sender.done.set()
    sender.join()
    audit = service.post("/v1/commands", {"op": "pause", "agent": "support"})
    assert audit["applied"]
    service.wait_for(lambda: service.firing("QualityLow"))
    service.child.kill()
    service.start()

    report = service.report("support", sender.acknowledged)
    assert report["counts"]["events"] == sender.acknowledged
    assert service.get("/v1/commands") == [audit]
    action = service.action("support")
    export = tmp_path / "export.jsonl"
    assert service.cli("export", "-o", export).returncode == 0
    replay = run("replay", export, "--config", service.config, "--json")
    outputs = [json.loads(line) for line in replay.stdout.splitlines()]
    assert action in outputs
    assert audit in outputs
    assert outputs[-1]["counts"] == report["counts"]
    assert {alert["id"] for alert in report["alerts"]} <= {each.get("id") for each in outputs}

    service.child.kill()
    assert run("export", "--data", service.data).stdout.startswith(export.read_text())


def test_a_stop_tells_the_truth_to_senders_in_flight(serve):
    """These events have no ids, so one that was refused and yet counted would show."""
    service, acknowledged = serve(), []

    def send():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while service.request("/v1/events", {"type": "turn", "agent": "a"}).status == 200:
                acknowledged.append(1)

    senders = [threading.Thread(target=send) for _ in range(4)]
    for sender in senders:
        sender.start()
    service.wait_for(lambda: len(acknowledged) > 50)
    assert service.child.stop() == 0
    for sender in senders:
        sender.join()
    assert service.start().report("a", len(acknowledged))["counts"]["events"] == len(acknowledged)


def test_a_disk_that_takes_no_more_refuses_events_and_then_recovers(serve):
    if not hasattr(resource, "prlimit"):
        missing("limiting the file size of another process needs Linux")
    service, sent = serve(), 0
    process, unlimited = service.child.process.pid, resource.RLIM_INFINITY
    resource.prlimit(process, resource.RLIMIT_FSIZE, (300_000, unlimited))
    while (reply := service.request("/v1/events", scores(sent, 5, pad="x" * 2000))).status == 200:
        sent += 5
        assert sent < 1000
    resource.prlimit(process, resource.RLIMIT_FSIZE, (10_000, unlimited))  # not even a tick fits
    assert reply.status == 503
    assert f"cannot write {FILE_NAME}" in reply.json()["error"]
    service.wait_for(lambda: service.request("/readyz").status == 503)
    assert service.request("/healthz").status == 200

    resource.prlimit(process, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    service.wait_for(lambda: service.request("/readyz").status == 200)
    service.send(scores(5000, 1))
    service.child.kill()
    assert service.start().report("support", sent + 1)["counts"]["events"] == sent + 1


def test_a_folder_that_cannot_be_used_is_refused_untouched(serve):
    service = serve(env="prod")
    file = service.data / FILE_NAME
    again = ["serve", "--data", str(service.data), "--listen", "127.0.0.1:0", "--env", "prod"]

    def assert_refused(reason, *flags):
        before, attempt = file.read_bytes(), CliRunner().invoke(main, [*again, *flags])
        assert attempt.exit_code == 1
        assert reason in attempt.stderr
        assert file.read_bytes() == before

    def change(statement, *values):
        with contextlib.closing(sqlite3.connect(file)) as database, database:
            database.execute(statement, values)

    assert_refused("another `trimtab serve` is using")
    service.child.stop()
    assert_refused("belongs to --env prod", "--env", "staging")
    change("REPLACE INTO state VALUES ('partition', ?)", msgspec.msgpack.encode({"format": 99}))
    assert_refused("run the newer release")
    change("PRAGMA user_version = 99")
    assert_refused("has format 99")
    file.write_bytes(b"somebody's notes" * 100)
    assert_refused("not a database")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_console_keeps_its_history(serve, end):
    service = serve(config=CONFIG)
    service.send(scores(0, 100))
    first = service.wait_for(lambda: service.firing("QualityLow"))[0]
    service.report("support", 100)
    getattr(service.child, end)()
    service.start().report("support", 100)
    assert first["id"].encode() in service.request("/console/data/agent?name=support").body

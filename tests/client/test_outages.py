"""Servers that stall, fail or refuse, which the real service cannot be made to do on cue."""

import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import wait_until
from trimtab.client.client import connect


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        events = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(events)
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.then
        if status == "hang up":
            self.close_connection = True
            return
        reply = json.dumps({"accepted": len(events)} if status == 200 else {"error": "no"}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.bodies, server.statuses, server.then = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


SCORE = {"type": "score", "agent": "a", "value": 1}


def test_a_retry_repeats_the_same_ids(server, caplog):
    server.statuses = ["hang up", 503, 401]
    with connect(server.url) as tab:
        tab.emit(SCORE)
        assert tab.flush(60)
    assert server.bodies == [server.bodies[0]] * 4
    assert tab.stats == (1, 0, 0, 0)
    assert "HTTP 503" in caplog.text


def test_a_body_that_is_refused_does_not_hold_up_later_ones(server):
    server.statuses = [400]
    with connect(server.url) as tab:
        for _ in range(2):
            tab.emit(SCORE)
            assert tab.flush(60)
    assert tab.stats == (1, 0, 0, 1)


def test_a_full_queue_drops_and_counts_then_recovers(server, caplog):
    server.then = 503
    with connect(server.url, queue_size=10) as tab:
        for _ in range(25):
            tab.emit(SCORE)
        assert tab.stats == (0, 10, 15, 0)
        server.then = 200
        assert tab.flush(60)
        tab.emit(SCORE)
    assert tab.stats == (11, 0, 15, 0)
    assert caplog.text.count("the queue is full") == 1


def test_large_events_fill_the_queue_by_their_bytes(server):
    server.then = 503
    tab = connect(server.url, queue_size=100)
    for _ in range(100):
        tab.emit(SCORE | {"pad": "x" * 60_000})
    assert tab.stats.queued == 2
    tab.close(0)


def test_a_blocking_client_waits_for_room(server):
    server.then = 503
    with connect(server.url, queue_size=10, block=True) as tab:
        job = threading.Thread(target=lambda: [tab.emit(SCORE) for _ in range(25)])
        job.start()
        wait_until(lambda: len(server.bodies) > 1 and tab.stats.queued == 10)
        assert job.is_alive()
        server.then = 200
        job.join()
    assert tab.stats == (25, 0, 0, 0)


STALLED = """
import os, sys
from trimtab.client import client, session

session.PATIENCE = 0.2
tab = client.connect(sys.argv[1], "support", knobs={"examples": 3}, queue_size=100)
for _ in range(150):
    with tab.turn() as turn:
        assert turn.knobs == {"examples": 3}
if os.fork() == 0:
    tab.score(1.0)
    sys.exit()
os.wait()
assert not tab.flush()
assert not tab.close()
tab.score(1.0)
print(tab.stats)
"""


@pytest.mark.parametrize("scheme", ["http", "kafka"])
def test_a_server_that_never_answers_blocks_no_emit_fork_close_or_exit(scheme, spawn):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        agent = spawn([sys.executable, "-c", STALLED, url])
        assert agent.wait() == 0
    assert "closed with 1 events not sent" in agent.output()
    assert "Stats(sent=0, queued=0, dropped=151, rejected=0)" in agent.output()
    assert "Traceback" not in agent.output()


FORKED_IN_A_TURN = """
import os, sys, trimtab

tab = trimtab.connect(sys.argv[1], "support")
with tab.turn() as turn:
    if os.fork() == 0:
        turn.call("child")
        turn.score(1.0)
        os._exit(not tab.flush(60))
    os.wait()
    turn.call("parent")
"""


def test_a_child_forked_inside_a_turn_sends_its_own_events(server, spawn):
    assert spawn([sys.executable, "-c", FORKED_IN_A_TURN, server.url]).wait() == 0
    events = [event for body in server.bodies for event in body]
    sent = [event.get("model", event["type"]) for event in events]
    assert sent == ["child", "score", "parent", "turn"]
    assert len({event["id"] for event in events}) == 4


def test_closing_a_full_blocking_client_does_not_wait_for_room_for_an_open_turn(server):
    server.then = 503
    tab = connect(server.url, "a", block=True, queue_size=1)
    tab.emit(SCORE)
    with tab.turn():
        assert not tab.close(0.1)
    assert tab.stats.dropped == 2

"""`trimtab kafka`, and a worker whose broker comes and goes."""

import socket

import pytest

from tests.support.processes import free_port, trimtab

SCORE = {"type": "score", "agent": "a", "value": 0.5}


@pytest.fixture
def fetched(kafka):
    """Skips where Kafka cannot be had."""


def fake_java(folder, version):
    java = folder / "java"
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)


@pytest.mark.parametrize(
    ("java", "advice"),
    [(None, "needs Java 17"), ("1.8.0_402", "needs Java 17"), ("21.0.2", "install maven")],
)
def test_it_says_what_to_install(spawn, tmp_path, java, advice):
    if java:
        fake_java(tmp_path, java)
    bare = {"PATH": str(tmp_path), "JAVA_HOME": "", "XDG_CACHE_HOME": str(tmp_path)}
    child = spawn(trimtab("kafka", "--port", free_port()), env=bare)
    assert child.wait() == 1
    assert advice in child.output()
    assert "Traceback" not in child.output()


def test_a_port_in_use_is_named(spawn, fetched):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        child = spawn(trimtab("kafka", "--port", port))
        assert child.wait() == 1
    assert f"Cannot listen on port {port}" in child.output()


def test_a_worker_waits_for_its_broker_and_outlives_its_restart(spawn, serve, tmp_path, fetched):
    port = free_port()
    run_broker = trimtab("kafka", "--port", port, "--data", tmp_path / "a b\\客服")
    outage = f"cannot reach Kafka at 127.0.0.1:{port}"
    served = serve("--partitions", 1, kafka=f"127.0.0.1:{port}", ready=False)

    def assert_refuses_events():
        served.wait_for(lambda: outage.encode() in served.request("/readyz").body, "the outage")
        assert served.request("/readyz").status == 503
        assert served.request("/healthz").status == 200
        assert served.request("/v1/events", SCORE).status == 503

    for events in 1, 2:
        assert_refuses_events()
        broker = spawn(run_broker)
        broker.wait_for_output("Kafka is ready")
        served.wait_for(lambda: served.request("/readyz").status == 200, "readiness")
        served.send([SCORE])
        assert served.report("a", events)["counts"]["events"] == events
        assert broker.stop() == 0

    assert outage in served.child.output()
    assert served.child.stop() == 0  # though it cannot write its last checkpoint

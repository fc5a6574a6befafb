"""Each test fails when kafka-python drops a private part that the client leans on."""

import atexit
import socket
import threading

import pytest
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from tests.support.processes import wait_until
from trimtab.client import kafka_internals as internals


@pytest.fixture
def silent():
    """Options for a broker that never answers. No thread may outlive the test."""
    before = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        yield {"bootstrap_servers": address, "bootstrap_timeout_ms": 50}
        wait_until(lambda: set(threading.enumerate()) <= before, "the threads to end", timeout=20)


@pytest.mark.parametrize("kind", [KafkaProducer, KafkaConsumer])
def test_a_constructor_that_fails_has_its_network_client_closed(kind, silent, monkeypatch):
    closed = []

    class Network(kind.DEFAULT_CONFIG["kafka_client"]):
        def close(self):
            closed.append(self)
            super().close()

    monkeypatch.setitem(kind.DEFAULT_CONFIG, "kafka_client", Network)
    with pytest.raises(KafkaError):
        internals.construct(kind, silent)
    assert closed


def test_the_producers_exit_hook_is_removed(silent, monkeypatch):
    hooks = set()
    monkeypatch.setattr(atexit, "register", hooks.add)
    monkeypatch.setattr(atexit, "unregister", hooks.discard)
    producer = KafkaProducer(**silent, api_version=(3, 0))
    assert hooks
    internals.keep_open_at_exit(producer)
    assert not hooks
    producer.close(timeout=0)


def test_a_producer_that_cannot_flush_is_stopped_for_good(silent, monkeypatch):
    def flush(timeout):
        raise TimeoutError

    producer = KafkaProducer(**silent, api_version=(3, 0))
    monkeypatch.setattr(producer, "flush", flush)
    internals.abandon(producer)
    producer.close()  # raises unless it knows that it is closed
    wait_until(lambda: not producer._sender.is_alive())

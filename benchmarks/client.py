"""What the client costs the agent's own thread, and how soon an event becomes an action.

    python -m benchmarks.client [--kafka ADDRESS]

It starts its own services, and with no address a broker too.
"""

import contextlib
import json
import logging
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import click
from kafka import KafkaProducer

import trimtab
from tests.support.processes import free_port
from tests.support.service import Served
from trimtab.client.guard import Budget, Task
from trimtab.streams.kafka.broker import LocalBroker
from trimtab.wire.topics import Topics

EVENTS, ROUNDS = 2_000, 7
PROBES, PROBE_GAP = 200, 0.11  # seconds; the engine publishes at most ten stops a second
CLOSE_TIMEOUT = 0.1  # seconds
SCORE = {"type": "score", "agent": "bench", "trace": "t-17", "judge": "gpt-judge", "value": 0.9}
CONFIG = {"agents": {"probe": {"budget": {"tools": 0}}}}


def microseconds(work, events=1):
    """The calling thread's CPU time for each event: the median of several rounds."""

    def one_round():
        began = time.thread_time()
        for _ in range(EVENTS):
            work()
        return (time.thread_time() - began) / EVENTS / events * 1e6

    return statistics.median(one_round() for _ in range(ROUNDS))


def costs(url, env=None):
    def whole_turn():
        with tab.turn(conversation="c-81") as turn:
            turn.call("small", tokens_in=900, tokens_out=80, latency=0.4)
            turn.tool("search", args={"query": "refund"}, result=["a", "b"])
            turn.score(0.9, judge="gpt-judge")

    tab = trimtab.connect(url, "bench", knobs={"examples": 3}, env=env)
    figures = microseconds(lambda: tab.emit(SCORE)), microseconds(whole_turn, events=4)
    assert tab.stats.dropped == 0
    tab.close(0 if not tab.stats.sent else 120)
    return figures


def plain_producer(address, env):
    with KafkaProducer(bootstrap_servers=address) as producer:
        topic = Topics(env).events
        return microseconds(lambda: producer.send(topic, json.dumps(SCORE).encode(), key=b"bench"))


def guarded_call(url):
    def set_volume(level: int):
        return level

    with trimtab.connect(url, "bench", block=True) as tab, tab.turn():
        task = Task([set_volume], budget=Budget(repeats=None))
        return microseconds(lambda: task.call("set_volume", {"level": 30}))


def delays(url, env=None):
    """Milliseconds from an event that passes a budget until the client holds the stop."""

    def probe():
        time.sleep(PROBE_GAP)
        turn, began = tab.turn(), time.perf_counter()
        turn.tool("search")
        while not turn.stopped:
            assert time.perf_counter() - began < 60, "no action came"
            time.sleep(0.0005)
        return (time.perf_counter() - began) * 1000

    with trimtab.connect(url, "probe", env=env) as tab:
        probe()  # opens the connections
        cuts = statistics.quantiles([probe() for _ in range(PROBES)], n=100)
    return f"median {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms"


def closing_time(url):
    """How long `close(CLOSE_TIMEOUT)` really takes when nothing can be sent, over that timeout."""
    tab = trimtab.connect(url, "bench")
    tab.emit(SCORE)
    tab.flush(1)  # by now the sender is stuck in its connection
    began = time.perf_counter()
    tab.close(CLOSE_TIMEOUT)
    return (time.perf_counter() - began) / CLOSE_TIMEOUT


@click.command(help=__doc__)
@click.option("--kafka", metavar="ADDRESS")
def main(kafka):
    logging.disable(logging.WARNING)  # the outages here are deliberate
    env, rows = f"bench{uuid.uuid4().hex[:8]}", {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = kafka or stack.enter_context(LocalBroker()).address
        with Served(folder / "embedded", config=CONFIG) as service:
            print(f"Event to action, HTTP:  {delays(service.start().url)}")
            rows["HTTP, up"], guard = costs(service.url), guarded_call(service.url)
        with Served(folder / "worker", config=CONFIG, kafka=kafka, env=env) as worker:
            worker.start()
            print(f"Event to action, Kafka: {delays(f'kafka://{kafka}', env)}")
        rows["Kafka, up"], plain = costs(f"kafka://{kafka}", env), plain_producer(kafka, env)
        for scheme, name in ("http", "HTTP"), ("kafka", "Kafka"):
            down = f"{scheme}://127.0.0.1:{free_port()}"
            rows[f"{name}, down"] = costs(down)
            print(f"Closing with {name} down: {closing_time(down):.2f} times its timeout")
    print(f"\n{'µs for each event':20}{'emit':>8}{'in a turn':>12}{'emit / plain':>15}")
    for name, (emit, in_turn) in rows.items():
        print(f"{name:20}{emit:8.1f}{in_turn:12.1f}{emit / plain:15.2f}")
    print(f"{'Plain kafka-python':20}{plain:8.1f}")
    print(f"\nA guarded tool call, with its five events: {guard:.0f} µs")


if __name__ == "__main__":
    main()

"""Sends the captured runs through a real OpenTelemetry Collector, with the config that we ship.

    python -m benchmarks.collector PATH/TO/otelcol-contrib

The Collector needs the `otlp` receiver, and the `otlp_http` and `kafka` exporters. Each span goes
in a request of its own, in a shuffled order. The service must end with the runs' true counts.
"""

import random
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml

from tests.support.kafka import admin
from tests.support.otlp import AGENT, CAPTURES, capture, one_span_each, truth
from tests.support.processes import Child, free_port
from tests.support.service import Served
from trimtab.streams.kafka.broker import LocalBroker

SHIPPED = Path(__file__).parents[1] / "deploy" / "otel-collector.yaml"
TOKENS = {"TRIMTAB_AGENT_TOKEN": "agent-token", "TRIMTAB_OPERATOR_TOKEN": "operator-token"}
SETTINGS = {"otlp": {"evaluations": {"stars": {"scale": [1, 5]}}}}
COUNTED = {
    "calls": "llm_calls",
    "call_errors": "llm_failures",
    "tools": "tool_calls",
    "tokens_in": "input_tokens",
    "tokens_out": "output_tokens",
}
SCORES = 3  # of the five captured evaluations, one failed and one has only a label
PATIENCE = 90.0  # seconds


def requests_and_truth() -> tuple[list[tuple[str, bytes]], dict[str, int]]:
    requests, counts = [], Counter({"scores": SCORES})
    for framework in sorted(path.parent.name for path in CAPTURES.glob("*/truth.json")):
        for run, true in truth(framework).items():
            spans = one_span_each(capture(framework, run))
            requests += [("traces", each.SerializeToString()) for each in spans]
            counts.update({ours: true[theirs] for ours, theirs in COUNTED.items()})
    random.Random(0).shuffle(requests)
    logs = capture("pydantic-evals", "01_happy", "logs")
    return [*requests, ("logs", logs.SerializeToString())], dict(counts)


def local_config(port: int, service: str, broker: str | None) -> str:
    """The shipped config, changed only in its addresses and its choice of exporter."""
    config = yaml.safe_load(SHIPPED.read_text())
    for name, number in ("http", port), ("grpc", free_port()):
        config["receivers"]["otlp"]["protocols"][name]["endpoint"] = f"127.0.0.1:{number}"
    config["exporters"]["otlp_http"]["endpoint"] = service
    config["service"]["telemetry"] = {"metrics": {"level": "none"}}  # which takes a fixed port
    if broker:
        config["exporters"]["kafka"]["brokers"] = [broker]
        for pipeline in config["service"]["pipelines"].values():
            pipeline["exporters"] = ["kafka"]
    return yaml.safe_dump(config)


def post(port: int, signal: str, body: bytes) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url, headers = (
        f"http://127.0.0.1:{port}/v1/{signal}",
        {"Content-Type": "application/x-protobuf"},
    )
    with suppress(OSError), direct.open(urllib.request.Request(url, body, headers), timeout=30):
        return True
    return False


def check(program: str, folder: Path, *, over_kafka: bool) -> bool:
    (requests, wanted), port = requests_and_truth(), free_port()
    with ExitStack() as stack:
        broker = stack.enter_context(LocalBroker()).address if over_kafka else None
        topics = ["--otlp-spans", "otlp_spans", "--otlp-logs", "otlp_logs"] if broker else []
        if broker:
            with admin(broker) as client:
                size = {"num_partitions": 4, "replication_factor": 1}
                client.create_topics(dict.fromkeys(topics[1::2], size), wait_for_metadata=True)
        service = Served(folder, *topics, config=SETTINGS, kafka=broker, variables=TOKENS)
        stack.enter_context(service).start()
        (config := folder / "collector.yaml").write_text(local_config(port, service.url, broker))
        collector = stack.enter_context(Child([program, "--config", config], TOKENS))
        collector.wait_for(lambda: post(port, "traces", b""), "the Collector", PATIENCE)
        sent = sum(post(port, signal, body) for signal, body in requests)
        got: dict[str, Any] = {}
        deadline = time.monotonic() + PATIENCE
        while got != wanted and time.monotonic() < deadline:
            time.sleep(6)  # longer than a report lags, so that a count cannot be right in passing
            counts = service.report(AGENT)["counts"]
            got = {name: counts[name] for name in wanted}
    print(f"{'Kafka' if over_kafka else 'HTTP'}, {sent} requests\n  want {wanted}\n  got  {got}")
    return got == wanted


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ways = {"http": False, "kafka": True}.items()
        held = [check(sys.argv[1], Path(scratch, way), over_kafka=kafka) for way, kafka in ways]
    sys.exit(not all(held))

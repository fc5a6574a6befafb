"""The private parts of Faust and aiokafka that the worker uses are in one file, and still exist."""

import ast
import inspect
import re
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.producer.message_accumulator import MessageAccumulator
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

from trimtab.streams.kafka import internals

INTERNALS = Path(internals.__file__)
# For each class, its private attributes, and its private methods with their arguments.
PARTS = {
    faust.App: [
        "_create_directories()",
        "_new_consumer()",
        "_on_partitions_assigned(assigned, generation_id)",
        "_on_partitions_revoked(revoked)",
    ],
    Consumer: ["_new_consumer_thread()"],
    AIOKafkaConsumerThread: [
        "_consumer",
        "_create_worker_consumer(transport)",
        "_ensure_consumer()",
    ],
    AIOKafkaConsumer: ["_client", "_coordinator", "_fetcher"],
    AIOKafkaProducer: ["_message_accumulator"],
    AIOKafkaClient: [
        "_conns",
        "_get_conn(node_id, group, no_hint)",
        "_wait_on_metadata(topic)",
        "send(node_id, request, group)",
    ],
    MessageAccumulator: ["_append_batch(builder, tp)", "_batch_ttl", "_linger_time"],
    GroupCoordinator: ["_do_heartbeat()"],
    Fetcher: ["_proc_fetch_request(assignment, node_id, request)", "error_future"],
    AIOKafkaConnection: ["_versions", "_writer"],
}
NAMES = {part.partition("(")[0] for parts in PARTS.values() for part in parts}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


@pytest.mark.parametrize(("owner", "part"), [(c, part) for c in PARTS for part in PARTS[c]])
def test_the_library_still_has_and_uses_it(owner, part):
    name, is_method, arguments = part.rstrip(")").partition("(")
    if is_method:
        assert ", ".join(list(inspect.signature(getattr(owner, name)).parameters)[1:]) == arguments
    if not hasattr(owner, name):  # setting one that has gone would fail in silence
        family = [c for c in owner.__mro__ if c.__module__.startswith(("faust", "aiokafka"))]
        assert any(re.search(rf"self\.{name}\b", inspect.getsource(each)) for each in family)


def test_each_one_that_is_used_is_checked():
    nodes = list(ast.walk(ast.parse(INTERNALS.read_text())))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    assert set(filter(is_private, used)) == set(filter(is_private, NAMES))


def test_no_other_module_of_the_runtimes_touches_one():
    inherited = {n for c in (faust.App, Consumer, AIOKafkaConsumerThread) for n in dir(c)} | NAMES
    for path in set(INTERNALS.parents[1].rglob("*.py")) - {INTERNALS}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                assert ast.unparse(node.value) == "self", f"{path.name}: {ast.unparse(node)}"
            name = getattr(node, "attr", None) or getattr(node, "name", None) or ""
            if path.name == "driver.py":  # which subclasses Faust
                assert not (is_private(name) and name in inherited), name

"""`trimtab serve --kafka` as a process, on a real broker."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys

import msgspec
import pytest
from aiokafka import AIOKafkaProducer
from kafka import KafkaProducer, TopicPartition
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.kafka import admin, publish, read_topic
from tests.support.otlp import AGENT, as_json, as_protobuf, capture, pairs, truth
from tests.support.processes import trimtab, wait_until
from trimtab.processors.engine.snapshot import FORMAT
from trimtab.wire.topics import Topics, home_partition

YEAR_2100 = 4_102_444_800
# The least that a broker allows. The next worker waits this long for one that was killed.
SHORT_SESSION = "import trimtab.streams.kafka.driver as d; d.SESSION_SECONDS = 6"
STEERED = {
    "defaults": {
        "floor": 0.7,
        "control": {"setpoint": 0.85, "knobs": {"examples": {"from": 1, "to": 10}}},
    }
}


@pytest.fixture
def topics(kafka_env):
    return Topics(kafka_env)


@pytest.fixture
def worker(serve, kafka, kafka_env):
    def start(*flags, partitions=1, **options):
        return serve("--partitions", partitions, *flags, kafka=kafka, env=kafka_env, **options)

    return start


@pytest.fixture
def patched_worker(spawn, kafka, kafka_env):
    def start(patch):
        program = f"import trimtab.cli, trimtab.streams.kafka.worker\n{patch}\ntrimtab.cli.main()"
        flags = "--kafka", kafka, "--env", kafka_env, "--partitions", 1, "--listen", "127.0.0.1:0"
        return spawn([sys.executable, "-c", program, "serve", *flags])

    return start


def scores(count, agent="a", value=0.5):
    """They have no ids, so nothing but the runtime can keep them from counting twice."""
    return [{"type": "score", "agent": agent, "value": value}] * count


def outputs(kafka, topic):
    return [json.loads(record.value) for record in read_topic(kafka, topic)]


def refusal(served):
    assert served.child.wait() == 1
    assert "Traceback" not in served.child.output()
    return served.child.output()


async def publish_compressed(kafka, topic, event):
    for codec in "gzip", "snappy", "lz4", "zstd":
        async with AIOKafkaProducer(bootstrap_servers=kafka, compression_type=codec) as producer:
            await producer.send_and_wait(topic, json.dumps([event] * 10).encode())


def publish_in_transactions(kafka, topic, committed, aborted):
    producer = KafkaProducer(bootstrap_servers=kafka, transactional_id=topic)
    with contextlib.closing(producer):
        producer.init_transactions()
        for events in aborted, committed, aborted:
            producer.begin_transaction()
            for event in events:
                producer.send(topic, json.dumps(event).encode())
            producer.flush()
            producer.commit_transaction() if events is committed else producer.abort_transaction()


def test_what_any_producer_commits_counts_once_and_bad_records_stop_nothing(worker, kafka, topics):
    served = worker(partitions=3)
    home = home_partition("a", 3)
    publish(kafka, topics.events, [b"{", None, b"\xff", scores(1, value=7)[0]], key=b"a")
    publish(kafka, topics.events, scores(5), key=b"a")
    publish(kafka, topics.events, scores(5), timestamp_ms=YEAR_2100 * 1000)  # a wrong clock
    publish(kafka, topics.events, [scores(3) + scores(2, "b")], partition=(home + 1) % 3)
    asyncio.run(publish_compressed(kafka, topics.events, scores(1)[0]))
    publish_in_transactions(kafka, topics.events, committed=scores(7), aborted=scores(100))
    for number in range(3):  # once these are counted, so is all that went before
        publish(kafka, topics.events, scores(1), partition=number)

    report = served.report("a", events=63)

    assert (report["counts"]["events"], report["partition"]) == (63, home)
    assert report["ts"] < YEAR_2100
    assert served.report("b", events=2)["counts"]["events"] == 2
    rejects = outputs(kafka, topics.rejects)
    assert [reject["partition"] for reject in rejects] == [home] * 4
    assert rejects[-1]["reason"].startswith("value:")


def test_events_that_wait_behind_an_open_transaction_show_as_lag(worker, kafka, topics):
    served = worker()

    def lag():
        return float(
            re.search(rb"\ntrimtab_lag_records\S* (\S+)", served.request("/metrics").body)[1]
        )

    producer = KafkaProducer(bootstrap_servers=kafka, transactional_id=topics.events)
    with contextlib.closing(producer):
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topics.events, json.dumps(scores(1)).encode()).get(90)
        publish(kafka, topics.events, scores(500))
        served.wait_for(lambda: lag() > 500, "the lag to show")
        assert served.get("/v1/agents/a") is None
        producer.abort_transaction()

    assert served.report("a", events=500)["counts"]["events"] == 500
    served.wait_for(lambda: lag() == 0, "the lag to clear")


def test_after_kill_9_counts_are_exact_and_the_export_replays_to_the_same_outputs(
    worker, kafka, topics, tmp_path
):
    served = worker(partitions=2, config=STEERED, patch=SHORT_SESSION)
    publish(kafka, topics.events, scores(300, value=0.2))
    served.wait_for(lambda: served.firing("QualityLow"), "the page")
    publish(kafka, topics.events, scores(3000, value=0.95) + scores(3000, "b", value=0.1))
    served.child.kill()
    publish(kafka, topics.events, scores(500, "b"))
    served.start()

    assert served.report("a", events=3300)["counts"]["events"] == 3300
    assert served.report("b", events=3500)["counts"]["events"] == 3500
    live = outputs(kafka, topics.reports) + outputs(kafka, topics.alerts)
    (tmp_path / "log").write_text(
        subprocess.check_output(trimtab("export", "--kafka", kafka, "--env", topics.env), text=True)
    )
    later = outputs(kafka, topics.reports) + outputs(kafka, topics.alerts)
    replay = trimtab("replay", tmp_path / "log", "--config", served.config, "--json")
    replayed = map(json.loads, subprocess.check_output(replay).splitlines())

    def decided(some):
        return {json.dumps(o, sort_keys=True) for o in some if o["type"] in ("action", "alert")}

    assert {output["type"] for output in live} >= {"action", "alert"}
    assert decided(live) <= decided(replayed) <= decided(later)


def test_a_worker_that_was_down_past_retention_says_what_it_missed(worker, kafka, topics):
    served = worker()
    served.send(scores(10))
    served.report("a", events=10)
    assert served.child.stop() == 0
    publish(kafka, topics.events, scores(40) + scores(5, "b"))
    kept = read_topic(kafka, topics.events)[-5].offset
    with admin(kafka) as client:  # what retention does, without the wait
        client.delete_records({TopicPartition(topics.events, 0): kept})
    served.start()

    assert served.report("b", events=5)["counts"]["events"] == 5
    assert served.report("a")["counts"]["events"] == 10
    (notice,) = outputs(kafka, topics.rejects)
    assert f"to {kept - 1} of partition 0 were deleted before a worker read" in notice["reason"]
    assert notice["reason"] in served.child.output()
    (ticket,) = served.wait_for(lambda: served.firing("EventsLost"))
    assert f"to {kept - 1}) were deleted by retention" in ticket["summary"]


def test_state_in_a_newer_format_is_refused_and_left_untouched(worker, kafka, topics):
    served = worker()
    served.child.stop()
    newer = msgspec.msgpack.encode({"format": FORMAT + 1})
    publish(kafka, topics.changelog, [newer], key=b"0:partition")
    before = read_topic(kafka, topics.changelog), read_topic(kafka, topics.events)

    assert f"has format {FORMAT + 1}" in refusal(served.start(ready=False))
    assert (read_topic(kafka, topics.changelog), read_topic(kafka, topics.events)) == before


def test_a_recreated_log_is_refused_by_a_running_worker_and_by_the_next(worker, kafka, topics):
    served = worker()
    served.wait_for(lambda: read_topic(kafka, topics.changelog), "a checkpoint")
    with admin(kafka) as client:
        client.delete_topics([topics.events])

    assert f"topic {topics.events} does not exist" in refusal(served)
    assert "was deleted and recreated" in refusal(served.start(ready=False))


@pytest.mark.parametrize(
    "broken",
    [
        "streams.service.runtime.Reporter.due",  # in a timer
        "processors.engine.partition.Partition.apply_all",  # in the agent
        "processors.engine.partition.Partition.checkpoint_parts",  # in a partition's own task
    ],
)
def test_a_fault_anywhere_ends_the_process(patched_worker, broken):
    child = patched_worker(f"trimtab.{broken} = lambda *_: 1 / 0")
    assert child.wait() == 1
    assert "ZeroDivisionError" in child.output()


def test_the_agent_is_woken_for_each_round(patched_worker):
    """A full inbox would be emptied anyway, so a lost wake-up only shows as delay."""
    child = patched_worker(
        "trimtab.streams.kafka.member.TICK = 0.5\n"
        "inbox = trimtab.streams.kafka.inbox.Inbox\n"
        "def put(self, subscription, chunk, put=inbox.put):\n"
        "    print('inbox:', 'full' if subscription in self else 'empty', flush=True)\n"
        "    put(self, subscription, chunk)\n"
        "inbox.put = put"
    )
    child.wait_for(
        lambda: re.findall(r"inbox: (\w+)", child.output())[-20:] == ["empty"] * 20,
        "the agent to take twenty fetches of ticks in a row",
    )


def test_the_collectors_topics_become_events(worker, kafka, kafka_env, topics):
    spans, logs = f"{kafka_env}_spans", f"{kafka_env}_logs"
    served = worker("--otlp-spans", spans, "--otlp-logs", logs, partitions=2)
    with admin(kafka) as client:
        size = {"num_partitions": 2, "replication_factor": 1}
        client.create_topics({spans: size, logs: size}, wait_for_metadata=True)
    run = capture("pydantic-ai", "01_happy")
    publish(kafka, spans, [b"\x0a\xff", as_protobuf(run), as_json(run)])
    attributes = {"gen_ai.evaluation.name": "quality", "gen_ai.evaluation.score.value": 0.5}
    record = {"event_name": "gen_ai.evaluation.result", "attributes": pairs(attributes)}
    source = {"attributes": pairs({"service.name": AGENT})}
    judged = {"resource": source, "scope_logs": [{"log_records": [record]}]}
    publish(kafka, logs, [as_protobuf(ExportLogsServiceRequest(resource_logs=[judged]))])

    def all_counted():
        counts = served.report(AGENT)["counts"]
        return counts["scores"] == 1 and counts["duplicates"] == counts["events"] - 1 > 0 and counts

    counts, true = served.wait_for(all_counted), truth("pydantic-ai")["01_happy"]
    assert (counts["calls"], counts["tokens_in"]) == (true["llm_calls"], true["input_tokens"])
    (reject,) = wait_until(lambda: outputs(kafka, topics.rejects))
    assert reject["reason"].startswith(f"topic {spans}: ")

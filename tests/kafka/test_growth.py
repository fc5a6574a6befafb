"""Adding partitions keeps every count and baseline."""

import json
import random
from collections import Counter

import pytest
from aiokafka.errors import KafkaError
from click.testing import CliRunner

from tests.support.kafka import admin, publish
from trimtab.cli import main
from trimtab.processors.engine.growth import plan_growth
from trimtab.processors.engine.partition import Partition
from trimtab.streams.kafka.changelog import Changelog
from trimtab.wire.config.loader import Config
from trimtab.wire.topics import Topics, home_partition

AGENTS = [f"agent/{number}" for number in range(12)]


def merged(stored, writes):
    return {key: value for key, value in (stored | writes).items() if value is not None}


class Logs:
    """Partitions whose logs and checkpoints outlive them."""

    def __init__(self, count):
        self.logs, self.stored, self.now = [[] for _ in range(count)], [{}] * count, 1.8e9

    def append(self, number, record):
        self.now += 0.01
        self.logs[number].append((record, self.now, len(self.logs[number])))

    def start(self):
        count = len(self.logs)
        self.live = [Partition(Config(), s, number=n, of=count) for n, s in enumerate(self.stored)]
        for number in range(count):
            self.append(number, json.dumps({"type": "tick", "of": count}).encode())

    def work(self, number):
        partition = self.live[number]
        partition.apply_all(self.logs[number][partition.state.offset + 1 :])
        for forward in partition.forwards:
            self.append(forward.partition, forward.record)
        partition.forwards.clear()

    def checkpoint(self, number):
        self.stored[number] = merged(self.stored[number], self.live[number].checkpoint())


@pytest.mark.parametrize("seed", range(10))
def test_counts_are_exact_wherever_the_old_workers_had_got_to(seed):
    """Events have no ids and often the wrong key, and the workers die between checkpoints."""
    chance, logs, sent = random.Random(seed), Logs(4), Counter()

    def run(steps):
        for _ in range(steps):
            agent, count = chance.choice(AGENTS), len(logs.logs)
            events = [{"type": "turn", "agent": agent}] * chance.choice([1, 3])
            sent[agent] += len(events)
            to = chance.choice([home_partition(agent, count), chance.randrange(count)])
            logs.append(to, json.dumps(events if events[1:] else events[0]).encode())
            if chance.random() < 0.3:
                logs.work(chance.randrange(count))
            if chance.random() < 0.03:
                logs.checkpoint(chance.randrange(count))

    for count in 6, 7:
        logs.start()
        for number in range(before := len(logs.logs)):
            logs.work(number)
            logs.checkpoint(number)
        run(200)
        logs.logs += [[] for _ in range(count - before)]
        logs.stored += [{}] * (count - before)
        moves = plan_growth(logs.stored, before)
        logs.stored = [
            merged(s, m.arriving | m.finishing) for s, m in zip(logs.stored, moves, strict=True)
        ]
    logs.start()
    run(50)
    for number in [*range(7)] * 5:
        logs.work(number)

    counted = [(name, agent.counts.events) for p in logs.live for name, agent in p.agents.items()]
    assert sorted(counted) == sorted(sent.items())
    assert {alert.name for p in logs.live for alert in p.firing()} == {"Watchdog"}


def test_reading_an_old_log_without_its_state_is_reported():
    logs = Logs(1)
    logs.append(0, b'{"type":"tick","of":4}')
    logs.start()
    logs.work(0)
    (ticket,) = (alert for alert in logs.live[0].firing() if alert.name == "EventsLost")
    assert "written with 4 partitions and is being read with 1" in ticket.summary


def test_following_the_workers_advice_keeps_counts_and_baselines(
    serve, kafka, kafka_env, monkeypatch
):
    topics, chance = Topics(kafka_env), random.Random(0)
    served = serve("--partitions", 4, kafka=kafka, env=kafka_env)

    def scores(count):
        for agent in AGENTS:
            yield [
                {"type": "score", "agent": agent, "value": chance.uniform(0.7, 0.9)}
                for _ in range(count)
            ]

    def baselines(events):
        reports = [served.report(agent, events) for agent in AGENTS]
        assert [report["counts"]["events"] for report in reports] == [events] * len(AGENTS)
        return [report["drift"][0]["baseline"] for report in reports], reports

    publish(kafka, topics.events, scores(500))
    before, _ = baselines(500)
    assert served.child.stop() == 0
    with admin(kafka) as client:
        client.create_partitions({topics.events: 6})
    assert served.start(ready=False).child.wait() == 1
    assert f"run `trimtab grow --kafka ADDRESS --env {kafka_env}`" in served.child.output()
    publish(kafka, topics.events, scores(1))

    write, writes = Changelog.write, iter(range(100))

    async def failing(*arguments):  # once while copying, and once while finishing
        if next(writes) in (3, 12):
            raise KafkaError
        await write(*arguments)

    monkeypatch.setattr(Changelog, "write", failing)
    for said in "run it again", "run it again", "now for 6 partitions, not 4", "nothing to do":
        assert (
            said in CliRunner().invoke(main, ["grow", "--kafka", kafka, "--env", kafka_env]).output
        )

    served.start()
    after, reports = baselines(501)
    assert None not in before
    assert after == before
    assert [report["partition"] for report in reports] == [home_partition(a, 6) for a in AGENTS]
    assert len(served.firing("Watchdog")) == 6

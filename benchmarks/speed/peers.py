"""What Trimtab is set against. Each reads COUNT events of TOPIC and prints the CPU per event.

    python -m benchmarks.speed.peers NAME ADDRESS TOPIC COUNT earliest|latest

The first fifth is a warm-up. The windowed peers keep only a five-minute mean of scores for each
agent, hopping every 30 s, with their changelogs on.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from typing import Any

WINDOW, HOP = 300, 30  # seconds, as in Trimtab's own windows


class Meter:
    def __init__(self, count: int) -> None:
        self.count, self.warm_up, self.seen, self.started = count, count // 5, 0, 0.0

    def record(self, number: int = 1) -> None:
        self.seen += number
        if not self.started and self.seen >= self.warm_up:
            self.started, self.warm_up = time.process_time(), self.seen
        elif self.seen >= self.count:
            cpu = (time.process_time() - self.started) / (self.seen - self.warm_up)
            print(cpu, file=sys.__stdout__, flush=True)
            os._exit(0)


def events_in(value: Any) -> list[dict[str, Any]]:
    """A worker's ticks are in the topic too."""
    return value if isinstance(value, list) else []


def measure_of(event: dict[str, Any]) -> float:
    """Every event feeds the mean, since every event feeds Trimtab."""
    return float(event.get("value", event.get("latency", 0.0)))


def bare(address: str, topic: str, start: str, meter: Meter) -> None:
    from aiokafka import AIOKafkaConsumer

    async def run() -> None:
        options = {"bootstrap_servers": address, "auto_offset_reset": start}
        async with AIOKafkaConsumer(topic, group_id=f"{topic}.bare", **options) as consumer:
            while True:
                for records in (await consumer.getmany(timeout_ms=1000)).values():
                    meter.record(sum(len(events_in(json.loads(r.value))) for r in records))

    asyncio.run(run())


def usual_faust(address: str, topic: str, start: str, meter: Meter) -> None:
    import faust
    from kafka import KafkaConsumer

    partitions = len(KafkaConsumer(bootstrap_servers=address).partitions_for_topic(topic))
    app = faust.App(
        f"{topic}.faust",
        broker=f"kafka://{address}",
        datadir=tempfile.mkdtemp(),
        web_enabled=False,
        consumer_auto_offset_reset=start,
        topic_partitions=partitions,
    )
    # Only the sum: a second table for the count would double Faust's work.
    totals = app.Table("totals", default=float).hopping(WINDOW, HOP, expires=WINDOW)

    @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"))
    async def fold(stream: Any) -> None:
        async for record in stream:
            for event in events_in(json.loads(record)):
                totals[event["agent"]] += measure_of(event)
                meter.record()

    sys.argv[1:] = ["worker", "--without-web", "--loglevel", "error"]
    app.main()


def quix(address: str, topic: str, start: str, meter: Meter) -> None:
    from quixstreams import Application
    from quixstreams.dataframe.windows import Mean

    app = Application(
        address,
        consumer_group=f"{topic}.quix",
        auto_offset_reset=start,
        state_dir=tempfile.mkdtemp(),
        loglevel="ERROR",
    )
    events = app.dataframe(app.topic(topic)).apply(events_in, expand=True)
    frame = events.update(lambda _: meter.record()).apply(measure_of)
    frame.hopping_window(WINDOW * 1000, HOP * 1000).agg(mean=Mean()).final()
    app.run()


PEERS = {"bare": bare, "faust": usual_faust, "quix": quix}

if __name__ == "__main__":
    name, address, topic, count, start = sys.argv[1:]
    PEERS[name](address, topic, start, Meter(int(count)))

"""Adds partitions to an environment, and moves each agent's state to its new home.

A worker refuses any partition whose stamp names the old number, so none runs on half a move, and
a run that is interrupted can simply be repeated.
"""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec
from aiokafka.errors import KafkaError

from trimtab.processors.engine.growth import plan_growth
from trimtab.processors.engine.snapshot import load_partition
from trimtab.streams.kafka.admin import Source, count_workers, grow_topic, require_same
from trimtab.streams.kafka.changelog import Changelog
from trimtab.streams.kafka.cluster import RETRY_SECONDS, Cluster, KafkaRefused, raise_if_forbidden
from trimtab.streams.kafka.owner import SOURCE_KEY
from trimtab.streams.service.runtime import Unavailable

_WORKERS_LEAVE_SECONDS = 120  # they look at the topic's size every minute


async def grow(cluster: Cluster, partitions: int | None, say: Callable[[str], None]) -> None:
    """With no `partitions`, to the size that `events` has. Raises Unavailable or KafkaRefused."""
    topics = cluster.topics
    if cause := await cluster.roster.knock(10):
        raise Unavailable(f"cannot reach Kafka at {cluster.connection}: {cause}")
    size = (await asyncio.to_thread(grow_topic, cluster, topics.changelog, None)).partitions
    source = await asyncio.to_thread(grow_topic, cluster, topics.events, partitions)
    if await asyncio.to_thread(count_workers, cluster):
        if source.partitions == size:  # reading the state would disturb them
            say(f"Workers are running on {size} partitions. If they keep exiting, stop them first.")
            return
        say("Waiting for the workers, which stop by themselves within a minute.")
        await _wait_for_workers(cluster)
    await asyncio.to_thread(grow_topic, cluster, topics.changelog, source.partitions)
    async with contextlib.AsyncExitStack() as stack:
        logs = [Changelog(cluster, number) for number in range(source.partitions)]
        for each in logs:
            stack.push_async_callback(each.close)
        try:
            say(await _move(cluster, logs, source))
        except KafkaError as error:
            raise_if_forbidden(error)
            raise Unavailable(f"the move was interrupted, so run it again: {error!r}") from error


async def _move(cluster: Cluster, logs: list[Changelog], source: Source) -> str:
    stored = [await each.take() for each in logs]
    stamps = [each.pop(SOURCE_KEY, None) for each in stored]
    found = [msgspec.json.decode(each, type=Source) if each else None for each in stamps]
    old = next((each for each in found if each and each != source), None)
    if old is None:
        return f"The state is for {source.partitions} partitions already. There is nothing to do."
    require_same(cluster.topics, Source(old.topic_id, source.partitions), source)
    moves = plan_growth(stored, old.partitions)

    async def write(number: int, changes: dict[str, bytes | None], stamp: Source) -> None:
        applied = load_partition(stored[number]).offset if number < old.partitions else -1
        await logs[number].write(changes | {SOURCE_KEY: msgspec.json.encode(stamp)}, applied + 1)

    # Partition 0 is finished first, so its stamp says whether all the copies have been made.
    copied = found[0] == source
    for number, move in enumerate(moves):
        if not copied:  # a blank partition needs a header too, to be refused for its stamp
            is_blank = number >= old.partitions or not stored[number]
            blank = {"partition": move.finishing["partition"]} if is_blank else {}
            await write(number, move.arriving | blank, old)
    for number, move in enumerate(moves):
        if not (copied and found[number] == source):
            await write(number, move.finishing, source)
    return (
        f"The state is now for {source.partitions} partitions, not {old.partitions}. "
        "Start the workers."
    )


async def _wait_for_workers(cluster: Cluster) -> None:
    for _ in range(int(_WORKERS_LEAVE_SECONDS / RETRY_SECONDS)):
        await asyncio.sleep(RETRY_SECONDS)
        if not await asyncio.to_thread(count_workers, cluster):
            return
    raise KafkaRefused(f"group {cluster.topics.group} still has workers; stop them, and try again")

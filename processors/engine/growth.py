"""What each partition's stored state must become when there are more partitions.

An agent's keys move whole and unread. The records that the old partitions had yet to apply stay
where they are, and `Partition` passes them on.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import msgpack

from trimtab.processors.engine.snapshot import PartitionState, agent_of, load_partition
from trimtab.wire.topics import home_partition


class Move(NamedTuple):
    """Two writes to one partition. Every `arriving` must be stored before any `finishing` is."""

    arriving: dict[str, bytes | None]
    finishing: dict[str, bytes | None]


def plan_growth(stored: Sequence[Mapping[str, bytes]], before: int) -> list[Move]:
    """`stored` has all the partitions, of which the first `before` were in use.

    It may be planned again from what an interrupted run has left. Raises SnapshotError.
    """
    states = [load_partition(each) for each in stored[:before]]
    states += [PartitionState() for _ in stored[before:]]
    # An agent that moved to a partition with more watched time would seem to have been silent.
    watched = min((state.clock.watched for state in states if state.last_tick), default=0.0)
    moves = [Move(dict.fromkeys(each if n >= before else ()), {}) for n, each in enumerate(stored)]
    for number, state in enumerate(states):
        state.clock.watched = watched
        if number < before:
            state.grown_from = state.grown_from or before
            for key, value in stored[number].items():
                name = agent_of(key)
                if name and (home := home_partition(name, len(stored))) != number:
                    moves[home].arriving[key] = value
                    moves[number].finishing[key] = None
        moves[number].finishing["partition"] = msgpack.encode(state)
    return moves

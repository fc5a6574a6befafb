"""An agent's past, whichever worker owns the agent."""

from trimtab.processors.engine.past import Past
from trimtab.processors.engine.snapshot import SnapshotError
from trimtab.streams.service.runtime import Runtime, Unavailable


async def read_past(runtime: Runtime, agent: str) -> Past:
    """A long one, or another worker's, is as of the last checkpoint. Raises Unavailable."""
    for partition in runtime.partitions.values():
        if agent in partition.agents and partition.agents[agent].state.trail.is_at_hand:
            return Past.of(partition.agents[agent])
    try:
        return Past.stored(agent, await runtime.read_state(agent))
    except SnapshotError as error:
        raise Unavailable(str(error)) from None

"""An agent's past, whichever worker owns the agent."""

from trimtab.processors.engine.past import Past
from trimtab.processors.engine.snapshot import SnapshotError
from trimtab.streams.service.runtime import Runtime, Unavailable


async def read_past(runtime: Runtime, agent: str) -> Past:
    """A long trail, and all of another worker's agent, is as of the last checkpoint.

    Raises Unavailable.
    """
    owners = (each.agents[agent] for each in runtime.partitions.values() if agent in each.agents)
    live = Past.of(own) if (own := next(owners, None)) else None
    if live and live.trail.is_at_hand:
        return live
    try:
        stored = Past.stored(agent, await runtime.read_state(agent))
    except SnapshotError as error:
        raise Unavailable(str(error)) from None
    return Past({**live.states, "agent": stored.states.get("agent")}) if live else stored

"""The agents of one partition: how they are made and stored, and which make room for others."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from trimtab.core.units import DAY, HOUR
from trimtab.processors.engine.agent import Agent, AgentState
from trimtab.processors.engine.lineup import EVERY_KIND, LINEUP
from trimtab.processors.engine.rewind import rewound
from trimtab.processors.engine.snapshot import Snapshots
from trimtab.processors.seams.context import Clock
from trimtab.processors.seams.room import ESTABLISHED, Use
from trimtab.wire.config.loader import Config
from trimtab.wire.outputs import Output
from trimtab.wire.records import BadEvent

OWN_NAME = "trimtab"  # the `agent` of alerts about the partition itself
BASELINE_EVENTS = 200  # with fewer, an agent has learnt nothing that is worth keeping
EXPIRY = 7 * DAY  # seconds idle after which such an agent is forgotten
EXPIRY_WHEN_FULL = HOUR

STATES = {"agent": AgentState} | {kind.key: kind.State for kind in EVERY_KIND}
_OWN_KEY = f"own/{OWN_NAME}"


class Population:
    """`own` speaks for the partition. Agents can apply their actions only if `heeded`."""

    def __init__(
        self,
        config: Config,
        stored: Mapping[str, bytes],
        clock: Clock,
        emit: Callable[[Output], None],
        number: int,
        env: str | None,
        heeded: bool,
    ) -> None:
        self._config, self._clock, self._emit = config, clock, emit
        self._number, self._heeded = number, heeded
        self._labels = {"env": env} if env else {}
        self._snapshots = Snapshots()
        self._gone: list[str] = []  # since the last checkpoint
        self.agents: dict[str, Agent] = {}
        for key in stored:
            kind, _, name = key.partition("/")
            if kind == "agent":
                self.agents[name] = self._agent(name, self._snapshots.load(key, stored, STATES))
        own = self._snapshots.load(_OWN_KEY, stored, STATES) if _OWN_KEY in stored else {}
        self.own = self._own_agent(own)

    def __iter__(self) -> Iterator[Agent]:
        return iter((self.own, *self.agents.values()))

    @property
    def is_full(self) -> bool:
        return len(self.agents) >= self._config.max_agents

    def welcome(self, name: str) -> Agent:
        """Raises BadEvent if there is no room, and no idle agent to give way."""
        if self.is_full and name not in self._config.agents:
            own, limit = self.own, "more agents than `max_agents`"
            own.dirty = True
            if (idle := own.room.displaced(limit, name, self.agents, self._use)) is None:
                own.counts.overflow += 1
                own.wake_at(self._clock.now)
                most = self._config.max_agents
                raise BadEvent(f"agent: over `max_agents` ({most}) are known already")
            self.remove(idle).alerts.end_all()
        agent = self.agents[name] = self._agent(name, {})
        return agent

    def remove(self, name: str) -> Agent:
        self._gone.append(name)
        return self.agents.pop(name)

    def expire_if_idle(self, agent: Agent, crowded: bool) -> None:
        if (
            self._clock.now - agent.state.last_event > (EXPIRY_WHEN_FULL if crowded else EXPIRY)
            and agent.counts.events < BASELINE_EVENTS
            and agent is not self.own
            and agent.name not in self._config.agents
            and not (agent.alerts.firing() or agent.arbiter.holds)
        ):
            self.remove(agent.name)

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self.own.reassemble(config.defaults)
        for name, agent in self.agents.items():
            if agent.settings != config.of(name):
                agent.reassemble(config.of(name))

    def rewind(self, was: float, now: float) -> None:
        """Follow a clock that has been put back."""
        self.own = self._own_agent(rewound(self.own.states(), was, now))
        for name, agent in self.agents.items():
            self.agents[name] = self._agent(name, rewound(agent.states(), was, now))
        for agent in self:
            agent.dirty = True
            agent.wake_at(now)

    def checkpoint(self) -> Iterator[dict[str, bytes | None]]:
        """Agent by agent."""
        for name in self._gone:
            yield self._snapshots.dump(f"agent/{name}", None)
        self._gone.clear()
        for agent in self:
            if agent.dirty:
                key = _OWN_KEY if agent is self.own else f"agent/{agent.name}"
                yield self._snapshots.dump(key, agent.states())
                agent.dirty = False

    def _use(self, name: str, agent: Agent) -> Use | None:
        """One that an operator has halted is idle for a reason."""
        action = agent.arbiter.state.action
        is_halted = action is not None and action.mode == "halted"
        if name in self._config.agents or agent.arbiter.holds or is_halted:
            return None
        events = ESTABLISHED if agent.alerts.firing() else agent.counts.events
        return events, self._clock.now - agent.state.last_event

    def _agent(self, name: str, states: Mapping[str, Any]) -> Agent:
        identity, settings = {"agent": name, **self._labels}, self._config.of(name)
        agent = Agent(identity, settings, self._clock, self._emit, LINEUP, states)
        agent.arbiter.heeded = self._heeded
        return agent

    def _own_agent(self, states: Mapping[str, Any]) -> Agent:
        identity = {"agent": OWN_NAME, "partition": str(self._number), **self._labels}
        return Agent(identity, self._config.defaults, self._clock, self._emit, (), states)

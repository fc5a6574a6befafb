"""The demo's plot: load history, then break one thing after another and watch."""

import asyncio
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from trimtab.client.client import Client, connect
from trimtab.console.recording import Recording
from trimtab.demo import agents
from trimtab.demo.agents import PANEL, STEERED, SUMMARISER, TWIN, World
from trimtab.demo.narrator import Narrator
from trimtab.offline.trace import TracePicker
from trimtab.streams.service.service import Service
from trimtab.wire.outputs import Alert

TURNS_PER_SECOND = 30
SCENE = 7.0  # seconds for the pipeline, and the reader, to settle
PATIENCE = 60.0  # seconds that a scene waits for the pipeline


class DemoError(Exception):
    """The pipeline did not do what the demo is there to show."""


class Story:
    """`url` is where the agents connect: the service's own, or its Kafka."""

    def __init__(self, service: Service, narrator: Narrator, url: str, env: str | None) -> None:
        self._service, self._narrator, self._url, self._env = service, narrator, url, env
        self._world = World()
        self._recording = Recording(title="trimtab demo")
        service.view.subscribe(narrator.hear)
        service.view.subscribe(self._recording.add)

    async def load_history(self) -> None:
        def load() -> int:
            with connect(self._url, env=self._env, block=True) as tab:
                for event in agents.history(self._world, until=time.time()):
                    tab.emit(event)
            return tab.stats.sent

        sent = await asyncio.to_thread(load)
        reports = self._service.view.reports
        await until(
            lambda: sum(report.counts.events for report in reports.values()) >= sent, "the history"
        )
        text = f"Loaded {agents.HISTORY_DAYS} days of history ({sent:,} events) as the baseline."
        self._narrator.say("setup", text)

    async def keep_agents_working(self) -> None:
        knobs = {"examples": agents.USUAL_EXAMPLES}
        tabs: dict[str, Client] = {
            name: connect(self._url, name, knobs=knobs, env=self._env) for name in agents.AGENTS
        }
        try:
            for number in count():
                agents.work(self._world, tabs, number)
                await asyncio.sleep(1 / TURNS_PER_SECOND)
        finally:
            await asyncio.gather(*(tab.aclose() for tab in tabs.values()))

    async def play(self) -> None:
        world, say = self._world, self._narrator.say
        say("world", f"Four agents start work. {STEERED} and {TWIN} are identical.")
        say("setup", f"Trimtab may move one knob: the number of examples in {STEERED}'s prompt.")
        await asyncio.sleep(SCENE)

        say("world", "Customers' questions get harder, for both support agents.")
        world.harder_questions = 0.15
        await self._alerted("ScoreDrift", TWIN)
        await asyncio.sleep(SCENE)

        say("world", f"The judge of {SUMMARISER} grows stricter. The agent has not changed.")
        world.judge_bias = -0.15
        await self._alerted("ScoreDrift", SUMMARISER)
        await self._alerted("JudgeDrift", SUMMARISER)
        await asyncio.sleep(SCENE)

        world.broken_member = agents.MEMBERS[2]
        say("world", f"In {PANEL}, a group of five, {world.broken_member} starts to guess.")
        await self._alerted("GroupDivergence", PANEL)
        await self._alerted("DisturbanceHigh", STEERED)
        self._narrator.compare(self._service.view.reports)

    async def write_html(self, path: Path) -> None:
        view, runtime = self._service.view, self._service.runtime
        traces = {key: TracePicker(key[1], key[0]) for key in self._recording.wanted_traces()}
        async for logged in runtime.read_log():
            for collector in traces.values():
                collector.add(logged)
        for (agent, trace), collector in traces.items():
            self._recording.add_trace(agent, trace, collector.timeline(view.actions.values()))
        for partition in runtime.partitions.values():
            for each in partition.agents.values():
                self._recording.add_curves(each)
        self._recording.write(path)

    def firing(self) -> list[Alert]:
        return [alert for alert in self._service.view.firing() if alert.agent in agents.AGENTS]

    async def _alerted(self, name: str, agent: str) -> None:
        def fires() -> bool:
            return any(alert.name == name for alert in self._service.view.firing(agent))

        await until(fires, f"{name} for {agent}")


async def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise DemoError(f"waited {PATIENCE:.0f} s for {what}")
        await asyncio.sleep(0.05)

"""The demo's plot: load history, then break one thing after another and watch."""

import asyncio
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from trimtab.client.client import connect
from trimtab.console.recording import Recording
from trimtab.demo import agents
from trimtab.demo.agents import SHARERS, SUMMARISER, SUPPORT, WRITER, World
from trimtab.demo.narrator import Narrator, listed
from trimtab.offline.trace import TracePicker
from trimtab.streams.service.service import Service
from trimtab.wire.outputs import Alert, RolloutState

TURNS_PER_SECOND = 30  # of each agent in the scene
PAUSE = 4.0  # seconds between scenes, for the reader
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
        tabs = {
            name: connect(self._url, name, knobs=role.knobs, env=self._env)
            for name, role in agents.CAST.items()
        }
        try:
            for number in count():
                agents.work(self._world, tabs, number)
                await asyncio.sleep(1 / TURNS_PER_SECOND)
        finally:
            await asyncio.gather(*(tab.aclose() for tab in tabs.values()))

    async def play(self) -> None:
        self._narrator.say("world", f"The agents {listed(self._world.working)} start work.")
        scenes = [
            ("One tenant's answers go bad", [SUPPORT], self._wrong_a_tenant),
            ("A model fails under three agents", [*SHARERS], self._fail_a_model),
            ("A bad prompt is released", [WRITER], self._release_a_bad_prompt),
            ("A judge drifts", [SUMMARISER], self._harden_a_judge),
        ]
        for number, (title, players, scene) in enumerate(scenes, 1):
            await asyncio.sleep(PAUSE)
            self._narrator.begin_scene(f"{number}. {title}")
            self._world.busy = players
            await scene()
        await asyncio.sleep(PAUSE)

    async def _wrong_a_tenant(self) -> None:
        tenant = self._world.wronged_tenant = agents.TENANTS[2]
        text = f"{SUPPORT} serves {len(agents.TENANTS)} tenants, and starts to give {tenant}"
        self._narrator.say("world", f"{text} poor answers.")
        await self._alerted("ScoreDrift", SUPPORT, where={"tenant": tenant}, cause="agent")

    async def _fail_a_model(self) -> None:
        model = self._world.failing_model = agents.SHARED_MODEL
        text = f"Model {model} starts to fail. {listed(SHARERS)} use it, and their config names"
        self._narrator.say("world", f"{text} {agents.SPARE_MODEL} as a fallback.")
        for agent in SHARERS:
            await self._alerted("SharedCause", agent, where={"model": model})
            await self._reached("serving", agent)
        text = "That is one page. The shipped Alertmanager routes make each agent's own alert wait,"
        self._narrator.say("note", f"{text} and then hold it back under the shared cause.")

    async def _release_a_bad_prompt(self) -> None:
        self._world.working.append(WRITER)
        text = f"{WRITER} goes live, and its config tries the prompt {agents.NEW_PROMPT} against"
        self._narrator.say("world", f"{text} {agents.OLD_PROMPT}. Nobody knows that it is worse.")
        await self._reached("ramping", WRITER)
        text = "Trimtab compares the two prompts as their scores come in, and acts once it is sure."
        self._narrator.say("note", text)
        await self._reached("rolled_back", WRITER)
        await self._alerted("RolloutFailed", WRITER)

    async def _harden_a_judge(self) -> None:
        judge = self._world.harsh_judge = agents.CAST[SUMMARISER].judge
        text = f"{judge}, the judge of {SUMMARISER}, grows stricter. The agent has not changed."
        self._narrator.say("world", text)
        await self._alerted("JudgeDrift", SUMMARISER)
        await self._alerted("ScoreDrift", SUMMARISER, cause="judge")

    async def write_html(self, path: Path) -> None:
        view, runtime = self._service.view, self._service.runtime
        traces = {key: TracePicker(key[1], key[0]) for key in self._recording.wanted_traces()}
        async for logged in runtime.read_log():
            for collector in traces.values():
                collector.add(logged)
        for (agent, trace), collector in traces.items():
            self._recording.add_trace(agent, trace, collector.timeline(view.known_actions()))
        for partition in runtime.partitions.values():
            for each in partition.agents.values():
                self._recording.add_curves(each)
        self._recording.write(path)

    def firing(self) -> list[Alert]:
        return [alert for alert in self._service.view.firing() if alert.agent in agents.CAST]

    async def _alerted(self, name: str, agent: str, **evidence: object) -> None:
        def fires() -> bool:
            alerts = (alert for alert in self._narrator.told.firing(agent) if alert.name == name)
            return any(evidence.items() <= alert.evidence.items() for alert in alerts)

        await until(fires, f"{name} for {agent}")

    async def _reached(self, state: RolloutState, agent: str) -> None:
        def is_there() -> bool:
            action = self._service.view.actions.get(agent)
            return bool(action and action.rollout and action.rollout.state == state)

        await until(is_there, f"the candidate of {agent} to be {state}")


async def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise DemoError(f"waited {PATIENCE:.0f} s for {what}")
        await asyncio.sleep(0.05)

"""Starts the servers that the demo needs, plays the story on them, and stops them."""

import asyncio
import secrets
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from trimtab.alerts.delivery import Alertmanager
from trimtab.demo.agents import CONFIG
from trimtab.demo.narrator import Narrator
from trimtab.demo.pager import alertmanager_for, tell_deliveries
from trimtab.demo.story import Story, until
from trimtab.streams.kafka.broker import LocalBroker
from trimtab.streams.local import alertmanager
from trimtab.streams.service.service import Options, Service
from trimtab.wire.config.loader import load_config
from trimtab.wire.kafka import KafkaConnection

OFFER = 15.0  # seconds for which the live console is on offer


def run_demo(kafka: str | None, html: Path, stay: bool) -> None:
    """`kafka` is an address, or "local" for a broker of the demo's own."""
    narrator, pager = Narrator(), None
    with ExitStack() as servers:
        data = Path(servers.enter_context(TemporaryDirectory(prefix="trimtab-demo-")))
        options = Options(config=load_config(CONFIG), port=0, data=data)
        if kafka == "local":
            narrator.say("setup", "Starting Apache Kafka. The first time, Maven fetches it.")
            kafka = servers.enter_context(LocalBroker()).address
        if kafka:
            env = f"demo-{secrets.token_hex(3)}"  # so that no real topic is touched
            options = replace(options, kafka=KafkaConnection.parse(kafka), env=env, partitions=2)
            narrator.say("setup", f"Starting a Faust worker, on the topics trimtab.{env}.*")
            kafka = kafka if "://" in kafka else f"kafka://{kafka}"
            if alertmanager.program():
                pager = servers.enter_context(alertmanager.Webhook())
                url = servers.enter_context(alertmanager_for(pager)).url
                options = replace(options, alertmanagers=[Alertmanager.parse(url)])
            else:
                narrator.say("setup", f"Nobody will be paged. {alertmanager.INSTALL}")
        asyncio.run(_perform(options, narrator, kafka, pager, html, stay))


async def _perform(
    options: Options,
    narrator: Narrator,
    kafka: str | None,
    pager: alertmanager.Webhook | None,
    html: Path,
    stay: bool,
) -> None:
    service = Service(options)
    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(service.run())
        await service.listening.wait()
        await until(lambda: not service.runtime.health().problem, "the service to be ready")
        narrator.say("setup", f"The service is up. Watch it live at {service.url}")
        story = Story(service, narrator, kafka or service.url, options.env)
        await story.load_history()
        working = tasks.create_task(story.keep_agents_working())
        await story.play()
        narrator.begin_scene("See it in the console")
        if pager:
            await tell_deliveries(pager, story.firing(), narrator)
        await story.write_html(html)
        narrator.say("done", f"Open {html}: it is the console on this data, and needs no server.")
        if stay or await _offer_console(narrator, service.url):
            narrator.say("done", f"Still running at {service.url}; Ctrl-C stops it.")
            await working
        working.cancel()
        await asyncio.wait([working])  # the agents flush while the service is still up
        serving.cancel()


async def _offer_console(narrator: Narrator, url: str) -> bool:
    """Whether a person at a terminal wants it. A script is never kept waiting."""
    if not (sys.stdin and sys.stdin.isatty() and narrator.console.is_terminal):
        narrator.say("done", "For the live console, run this again with --stay.")
        return False
    narrator.say("done", f"Press Enter within {OFFER:.0f} s to keep the live console at {url}")
    loop, pressed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, pressed.set)
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(pressed.wait(), OFFER)
    finally:
        loop.remove_reader(sys.stdin)
    return pressed.is_set()

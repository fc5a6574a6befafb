"""Starts the servers that the demo needs, plays the story on them, and stops them."""

import asyncio
import secrets
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from trimtab.alerts.delivery import Alertmanager
from trimtab.demo.agents import CONFIG
from trimtab.demo.narrator import Narrator
from trimtab.demo.story import Story, until
from trimtab.streams.kafka.broker import LocalBroker
from trimtab.streams.local import alertmanager
from trimtab.streams.service.service import Options, Service
from trimtab.wire.config.loader import load_config
from trimtab.wire.kafka import KafkaConnection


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
                url = servers.enter_context(alertmanager.LocalAlertmanager(pager.url)).url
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
        if pager:
            await _tell_deliveries(story, narrator, pager)
        await story.write_html(html)
        narrator.say("done", f"Open {html} to see all of this in charts.")
        if stay:
            narrator.say("done", f"Still running at {service.url}; Ctrl-C stops it.")
            await working
        working.cancel()
        await asyncio.wait([working])  # the agents flush while the service is still up
        serving.cancel()


async def _tell_deliveries(story: Story, narrator: Narrator, pager: alertmanager.Webhook) -> None:
    def received() -> set[str]:
        labels = [alert["labels"] for alert in list(pager.received)]
        return {f"{each['alertname']} for {each['agent']}" for each in labels}

    raised = {f"{alert.name} for {alert.agent}" for alert in story.firing()}
    await until(lambda: raised <= received(), "Alertmanager to deliver")
    narrator.say("pager", f"Alertmanager delivered {', '.join(sorted(received()))}.")

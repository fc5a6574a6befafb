"""The service: a runtime, with the view, the HTTP routes, metrics and paging around it."""

import asyncio
import logging
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

from aiohttp import web

from trimtab.alerts.delivery import REPEAT_RESOLVED, Alertmanager, Delivery
from trimtab.console.routes import Console
from trimtab.core.clock import CLOCK
from trimtab.streams.embedded.runtime import RETENTION, EmbeddedRuntime
from trimtab.streams.kafka.layout import TopicSettings
from trimtab.streams.service import tracing
from trimtab.streams.service.http import otlp, reload
from trimtab.streams.service.http.access import Access
from trimtab.streams.service.http.app import make_app
from trimtab.streams.service.http.context import HandlerContext
from trimtab.streams.service.http.door import Door
from trimtab.streams.service.http.follow import Followers
from trimtab.streams.service.metrics import Metrics
from trimtab.streams.service.past import read_past
from trimtab.streams.service.reloading import Reloader
from trimtab.streams.service.runtime import REPORT_ANYWAY, Listener, Runtime, Unavailable
from trimtab.streams.service.tickets import Tickets
from trimtab.streams.service.view import Item, View
from trimtab.wire.config.loader import Config, ConfigFile
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.outputs import Alert, Output, Reject
from trimtab.wire.topics import home_partition

log = logging.getLogger(__name__)

DRAIN = 2.0  # seconds that requests in flight get when the service stops
REVIEW = 1.0  # seconds between looks at this process's own health


@dataclass(frozen=True, kw_only=True)
class Options:
    config: Config = field(default_factory=Config)
    config_file: ConfigFile = field(default_factory=ConfigFile)  # which `config` came from
    env: str | None = None
    host: str = "127.0.0.1"
    port: int = 8470  # 0 takes any that is free
    data: Path = Path("trimtab-data")
    retention: float = RETENTION
    kafka: KafkaConnection | None = None
    partitions: int | None = None
    topic_settings: TopicSettings | None = None
    compression: str | None = None
    otlp_spans: str | None = None  # topics of an OpenTelemetry Collector
    otlp_logs: str | None = None
    alertmanagers: Sequence[Alertmanager] = ()
    external_url: str | None = None
    access: Access = field(default_factory=Access)


class Service:
    """Make it inside the event loop. `url` is known once `listening` is set."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.url = ""
        self.listening = asyncio.Event()
        self.view = View(CLOCK.now)
        self.runtime = runtime = _runtime(options)
        self._followers = Followers()
        self.view.subscribe(self._followers.offer)
        self._delivery = Delivery(options.alertmanagers, self._firing, self._owns, tracing.span)
        self.view.subscribe(self._repeat_resolved)
        own = {"worker": f"{socket.gethostname()}:{options.port}"}
        own |= {"env": options.env} if options.env else {}
        self._tickets = Tickets(options.config.defaults, own, self._raise_ticket)
        self._door = Door(self._tickets.refused)
        info = {"runtime": "kafka" if options.kafka else "embedded", "env": options.env or ""}
        self._metrics = Metrics(runtime, self.view, options.alertmanagers, info)
        # The embedded log has no other writer, so there a signature proves nothing more.
        secret = options.access.operator_token if options.kafka else "embedded"
        render = self._metrics.render
        file = options.config_file
        self.reloader = Reloader(runtime, self.view.reports, secret, options.config, file)
        context = HandlerContext(runtime, self.view, self.reloader, options.env, secret, render)
        view, past = self.view, partial(read_past, runtime)
        self._console = Console(
            view.reports, view.firing, past, context.timeline, options.env, runtime.refresh
        )
        self.view.subscribe(self._chart)
        self._app = make_app(context, options.access, self._followers, self._door)
        self._app.add_routes([*self._console.pages(), *self._console.data()])
        self._app.add_routes([*otlp.routes, *reload.routes])

    async def run(self) -> None:
        """Serve until cancelled. An error in any part stops every part, and is raised."""
        with tracing.exporting(self._app, self._options.env):
            await self._serve()

    async def _serve(self) -> None:
        runner = web.AppRunner(
            self._app, access_log=None, handler_cancellation=True, shutdown_timeout=DRAIN
        )
        await runner.setup()
        server = await self._listen(runner)
        parts = asyncio.create_task(self._run_parts())
        try:
            await asyncio.wait([parts])
        finally:
            # Requests end before the runtime does, so that a sender whose events count is told so.
            server.close()
            self._followers.end_all()
            await runner.cleanup()
            parts.cancel()
            await parts

    async def _listen(self, runner: web.AppRunner) -> asyncio.Server:
        host, port = self._options.host, self._options.port
        try:
            server = await self._door.listen(cast(web.Server, runner.server), host, port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None
        host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{host}:{server.sockets[0].getsockname()[1]}"
        self.listening.set()
        log.info("listening on %s", self.url)
        return server

    async def _run_parts(self) -> None:
        view, is_followed = self.view, self._followers.is_followed
        listener = Listener(
            view.add, self._produced, self._reassigned, is_followed, view.heard, view.reports
        )
        try:
            async with asyncio.TaskGroup() as parts:
                parts.create_task(self.runtime.run(listener))
                parts.create_task(self._delivery.run(self._options.external_url or self.url))
                parts.create_task(self._sweep())
                parts.create_task(self._review())
                parts.create_task(self.reloader.run())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(REPORT_ANYWAY)
            if not self.runtime.health().problem:  # in an outage of ours, nobody is reported
                self.view.sweep()
                self._console.history.keep_only(self.view.reports)

    async def _review(self) -> None:
        was_ready = False
        while True:
            self._tickets.review_config(self.reloader.config.defaults, self.reloader.problem)
            self._tickets.review(health := self.runtime.health())
            if not (was_ready or health.problem):
                self._delivery.resend()  # with Watchdog
            was_ready = not health.problem
            await asyncio.sleep(REVIEW if was_ready else REVIEW / 5)

    def _reassigned(self) -> None:
        self._delivery.resend()
        self.reloader.wake()

    def _raise_ticket(self, alert: Alert) -> None:
        self._delivery.note(alert)
        self.view.add(alert)
        log.warning("%s %s: %s", alert.name, alert.state, alert.summary)

    def _chart(self, item: Item) -> None:
        """The item is published again at each start, so a fault here would stop paging for good."""
        try:
            self._console.history.add(item)
        except Exception:
            log.exception("the console cannot show an output of %r", item.agent)

    def _repeat_resolved(self, item: Item) -> None:
        """An alert that ended just before a restart or a move may not have been delivered."""
        is_recent = CLOCK.now() - item.ts < REPEAT_RESOLVED
        if isinstance(item, Alert) and item.state == "resolved" and is_recent:
            self._delivery.note(item)

    def _produced(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            if isinstance(output, Alert):
                self._delivery.note(output)
                log.info("%s %s for %r", output.name, output.state, output.agent)
            elif isinstance(output, Reject):
                self._metrics.rejects += 1
                self._console.last_reject = output
                self._followers.offer(output)

    def _firing(self) -> list[Alert]:
        """The dead man's switch must trip when this process cannot do its work."""
        alerts = [alert for each in self.runtime.partitions.values() for alert in each.firing()]
        working = not self.runtime.health().problem
        alerts += self._tickets.firing()
        return [alert for alert in alerts if working or alert.name != "Watchdog"]

    def _owns(self, alert: Alert) -> bool:
        return self._tickets.owns(alert) or any(
            int(alert.labels.get("partition", home_partition(alert.agent, each.of))) == each.number
            for each in self.runtime.partitions.values()
        )


def _runtime(options: Options) -> Runtime:
    config, env = options.config, options.env
    if options.kafka is None:
        return EmbeddedRuntime(options.data, config, env=env, retention=options.retention)
    # Faust is slow to import.
    from trimtab.streams.kafka.worker import DEFAULT_PARTITIONS, KafkaRuntime

    return KafkaRuntime(
        config,
        options.kafka,
        env=env,
        secret=options.access.operator_token,
        partitions=options.partitions or DEFAULT_PARTITIONS,
        topic_settings=options.topic_settings,
        compression=options.compression,
        otlp_spans=options.otlp_spans,
        otlp_logs=options.otlp_logs,
    )

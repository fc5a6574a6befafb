"""Keeps each Alertmanager replica told of the alerts that this process owns.

Alertmanager forgets alerts when it restarts and ends them when they are not repeated. So every
send is the whole set, and nothing needs to be queued or remembered across our own restart.

It notifies only of a label set that is new to it. So an alert that has worsened is sent with a
label that counts how often, and what was sent before is ended.
"""

import asyncio
import logging
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from trimtab.alerts.lifecycle import WORSENED
from trimtab.core.clock import CLOCK
from trimtab.wire.outputs import Alert

log = logging.getLogger(__name__)

RESEND = 60.0  # seconds, as are those below
LIFETIME = 4 * RESEND  # three sends in a row may be lost before an alert ends by itself
REPEAT_RESOLVED = 300.0
TIMEOUT = 10.0
RETRY_FIRST, RETRY_LONGEST = 0.5, 10.0
SPACING = 0.2  # a storm of changes shares one send
BATCH = 200  # alerts in one request


@dataclass
class Alertmanager:
    """One replica. `url` holds no password, so it may be logged."""

    url: str
    authorization: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    sent: int = 0  # requests
    failures: int = 0
    problem: str | None = None

    @classmethod
    def parse(cls, text: str, token: str | None = None, tls: ssl.SSLContext | None = None) -> Self:
        """Raises ValueError, which never quotes `text`."""
        try:
            url = URL(text)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.query_string:
            raise ValueError("an Alertmanager URL reads http[s]://[USER:PASSWORD@]HOST:PORT[/PATH]")
        authorization = f"Bearer {token}" if token else None
        if url.user or url.password:
            login = f"{url.user or ''}:{url.password or ''}"
            authorization = f"Basic {b64encode(login.encode()).decode()}"
        base = str(url.with_user(None)).rstrip("/").removesuffix("/api/v2/alerts")
        return cls(base, authorization, tls)


class Delivery:
    """`firing` gives the alerts to keep alive; `owns` says whether one is still ours to end."""

    def __init__(
        self,
        replicas: Sequence[Alertmanager],
        firing: Callable[[], list[Alert]],
        owns: Callable[[Alert], bool],
        span: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._replicas = replicas
        self._firing, self._owns, self._span = firing, owns, span
        self._resolved: dict[frozenset[tuple[str, str]], tuple[Alert, float]] = {}
        self._changed = [asyncio.Event() for _ in replicas]

    def note(self, alert: Alert) -> None:
        for each in (*_superseded(alert), alert):
            labels = frozenset(sent_labels(each).items())
            if each.state == "resolved" and self._replicas:
                self._resolved[labels] = each, time.monotonic() + REPEAT_RESOLVED
            else:
                self._resolved.pop(labels, None)
        self.resend()

    def resend(self) -> None:
        for changed in self._changed:
            changed.set()

    async def run(self, external_url: str) -> None:
        """Each replica has its own task, so one that stalls delays no other."""
        timeout = aiohttp.ClientTimeout(total=TIMEOUT)
        async with aiohttp.ClientSession(timeout=timeout) as session, asyncio.TaskGroup() as tasks:
            for replica, changed in zip(self._replicas, self._changed, strict=True):
                tasks.create_task(self._keep_told(session, replica, changed, external_url))

    async def _keep_told(
        self,
        session: aiohttp.ClientSession,
        replica: Alertmanager,
        changed: asyncio.Event,
        external_url: str,
    ) -> None:
        retry = RETRY_FIRST
        while True:
            changed.clear()
            now = CLOCK.now()  # Alertmanager would keep an end that was set too late
            bodies = [_postable(alert, now, external_url) for alert in self._current()]
            if bodies:
                with self._span("deliver alerts"):
                    await _send(session, replica, bodies)
            if bodies and replica.problem:
                await asyncio.sleep(retry)
                retry = min(2 * retry, RETRY_LONGEST)
                continue
            retry = RETRY_FIRST
            await asyncio.sleep(SPACING)
            with suppress(TimeoutError):
                async with asyncio.timeout(RESEND):
                    await changed.wait()

    def _current(self) -> list[Alert]:
        """What moved with its partition is left alone: the new owner may be firing it."""
        now, firing = time.monotonic(), self._firing()
        self._resolved = {labels: held for labels, held in self._resolved.items() if held[1] > now}
        live = {frozenset(sent_labels(alert).items()) for alert in firing}
        ended = [held[0] for labels, held in self._resolved.items() if labels not in live]
        return sorted([*firing, *filter(self._owns, ended)], key=lambda a: a.severity != "page")


def sent_labels(alert: Alert) -> dict[str, str]:
    times = alert.evidence.get(WORSENED)
    return alert.labels | {WORSENED: str(times)} if times else alert.labels


def _superseded(alert: Alert) -> list[Alert]:
    """What Alertmanager held before this alert last worsened, as ended."""
    times = alert.evidence.get(WORSENED)
    if not times or alert.state == "resolved":
        return []
    summary = f"This has got worse, and a new alert replaces it. {alert.summary}"
    evidence = alert.evidence | {WORSENED: times - 1}
    return [msgspec.structs.replace(alert, state="resolved", summary=summary, evidence=evidence)]


def _postable(alert: Alert, now: float, external_url: str) -> dict[str, Any]:
    """The alert as Alertmanager takes it. `now` is the wall clock, which the log's may trail."""
    ends = now + LIFETIME if alert.state == "firing" else min(alert.ts, now)
    annotations = {
        "summary": alert.summary,
        "evidence": msgspec.json.encode(alert.evidence).decode(),
        "runbook_url": f"{external_url}/runbook#{quote(alert.name, safe='')}",
    }
    if cause := alert.evidence.get("cause"):
        annotations["cause"] = str(cause)
    if examples := alert.evidence.get("links") or alert.evidence.get("traces"):
        annotations["traces"] = "\n".join(map(str, examples))
    page = f"#/agent/{quote(alert.agent, safe='')}?alert={alert.id}"
    return {
        "labels": sent_labels(alert),
        "annotations": annotations,
        "startsAt": datetime.fromtimestamp(min(alert.since, now, ends), UTC),
        "endsAt": datetime.fromtimestamp(ends, UTC),
        "generatorURL": f"{external_url}/{'' if alert.is_about_trimtab() else page}",
    }


async def _send(
    session: aiohttp.ClientSession, replica: Alertmanager, bodies: list[dict[str, Any]]
) -> None:
    problem = None
    try:
        for start in range(0, len(bodies), BATCH):  # a refused batch does not hold back the rest
            problem = await _post(session, replica, bodies[start : start + BATCH]) or problem
    except TimeoutError:
        problem = f"no answer in {TIMEOUT:g} s"
    except aiohttp.ClientResponseError as error:  # its text would show the request's headers
        problem = f"not an HTTP answer: {error.message!r:.200}"
    except (aiohttp.ClientError, OSError) as error:
        problem = str(error) or type(error).__name__
    if problem and problem != replica.problem:
        log.error("cannot deliver to Alertmanager at %s; retrying: %s", replica.url, problem)
    elif replica.problem and not problem:
        log.info("delivering to Alertmanager at %s again", replica.url)
    replica.problem = problem
    replica.failures += bool(problem)


async def _post(
    session: aiohttp.ClientSession, replica: Alertmanager, bodies: list[dict[str, Any]]
) -> str | None:
    headers = {"Content-Type": "application/json"}
    if replica.authorization:
        headers["Authorization"] = replica.authorization
    async with session.post(
        f"{replica.url}/api/v2/alerts",
        data=msgspec.json.encode(bodies),
        headers=headers,
        ssl=replica.tls or True,
        allow_redirects=False,  # a redirect turns the POST into a GET, which would succeed
    ) as response:
        if response.status // 100 != 2:
            return f"HTTP {response.status}: {await response.content.read(200)!r}"
    replica.sent += 1
    return None

"""Turns conditions into alerts. Pure: time and the way out are given to it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec import Struct, structs

from trimtab.alerts.catalogue import CATALOGUE
from trimtab.wire.config.agent import Settings
from trimtab.wire.outputs import Alert, Severity, output_id

WORSENED = "worsened"  # in the evidence: how many times; Alertmanager gets it as a label
EASED = "eased"  # in the evidence: the trouble is over, and the alert is held in case it returns
DEEPER = 1.5  # times the depth at which people were last told: less is the same news again


class Condition(Struct):
    """Something that holds now, in the words of the processor that found it."""

    name: str
    labels: dict[str, str]
    summary: str
    evidence: dict[str, Any]
    severity: Severity | None
    depth: float = 0.0
    sure: bool = True


class Depths(Struct, array_like=True):
    """How bad an announced alert has been."""

    told: float  # when it opened, or last worsened
    deepest: float = 0.0
    examples: dict[str, Any] = {}  # from that moment


class LifecycleState(Struct):
    holding: dict[str, Condition] = {}
    announced: dict[str, Alert] = {}  # differs from `holding` while muted, or by config
    muted: bool = False
    serial: int = 0
    depths: dict[str, Depths] = {}  # of those announced that give one
    remarks: dict[str, tuple[tuple[str, ...], str]] = {}  # by topic: alert names, and the text


class Lifecycle:
    """One agent's alerts. Each is emitted when it starts, ends, worsens or finds a new cause."""

    def __init__(
        self,
        state: LifecycleState,
        settings: Settings,
        identity: dict[str, str],
        now: Callable[[], float],
        circumstances: Callable[[], dict[str, Any]],
        emit: Callable[[Alert], None],
    ) -> None:
        self.state = state
        self._settings = settings
        self._identity = identity  # labels that every alert of this agent has
        self._now = now
        self._circumstances = circumstances
        self._emit = emit
        # Adds where a condition is, or gives None if another alert already tells of it.
        self.place: Callable[[Condition], Condition | None] = lambda condition: condition

    def fire(
        self,
        name: str,
        summary: str,
        evidence: dict[str, Any],
        *,
        severity: Severity | None = None,
        depth: float = 0.0,
        sure: bool = True,
        **labels: str | None,
    ) -> None:
        """Say that a condition holds. Saying it again refreshes the summary and evidence.

        `evidence` holds only what JSON can. Its `traces`, if any, gain `links`.

        `depth` says how bad it is, in any unit in which 0 is healthy. Each time that it grows by
        half, people are told again, unless it is not `sure`: noise alone could move it so far.
        Either way, the resolved alert has the `traces` of the deepest moment. A condition that
        many agents share gives `WORSENED` in its evidence instead, so that all count alike.
        """
        evidence = self._circumstances() | evidence
        key, given = _key(name, labels), {k: v for k, v in labels.items() if v}
        self.state.holding[key] = Condition(name, given, summary, evidence, severity, depth, sure)
        self._announce(key)

    def resolve(self, name: str, **labels: str | None) -> None:
        """Say that a condition does not hold; it need not have been firing."""
        if self.holds(name, **labels):
            del self.state.holding[key := _key(name, labels)]
            self._announce(key)

    def resolve_all(self, name: str) -> None:
        # By key: a condition's own labels leave out the empty ones, and so may not lead to it.
        for key in [key for key, each in self.state.holding.items() if each.name == name]:
            del self.state.holding[key]
            self._announce(key)

    def remark(self, topic: str, names: tuple[str, ...], text: str | None) -> None:
        """Add `text` to the summary of every alert of these names, and as `topic` to its evidence.

        Those that are firing are told again. None takes it away, quietly.
        """
        remarks = self.state.remarks
        if text is None:
            remarks.pop(topic, None)
        elif remarks.get(topic) != (names, text):
            remarks[topic] = names, text
            self.reconcile()

    def end_all(self) -> None:
        """For an agent that is being forgotten."""
        self.state.holding, self.state.muted = {}, False
        self.reconcile()

    def holds(self, name: str, **labels: str | None) -> bool:
        """Also true while the alert is muted or turned off."""
        return bool(self.state.holding) and _key(name, labels) in self.state.holding

    def conditions(self, name: str) -> list[Condition]:
        return [condition for condition in self.state.holding.values() if condition.name == name]

    def firing(self) -> list[Alert]:
        return list(self.state.announced.values())

    def reconcile(self) -> None:
        """Catch up after a mute or a change of config."""
        for key in list({**self.state.announced, **self.state.holding}):
            self._announce(key)

    def _announce(self, key: str) -> None:
        state = self.state
        if state.muted:
            return
        condition = self._completed(state.holding.get(key))
        was, wanted = state.announced.get(key), self._draft(condition)
        # Alertmanager knows an alert by its labels, so a new severity is a new alert.
        if was and (wanted is None or wanted.labels != was.labels):
            self._end(key, wanted)
            was = None
        if wanted is None or condition is None:
            return
        if was:
            wanted.since, wanted.id, wanted.ts = was.since, was.id, was.ts
        if times := self._deepen(key, condition) + (was.evidence.get(WORSENED, 0) if was else 0):
            wanted.evidence = {WORSENED: times} | wanted.evidence
        told = ("cause", "where", WORSENED, *state.remarks)
        if was is None or _told(wanted, told) != _told(was, told):
            self._publish(wanted)
        state.announced[key] = wanted

    def _completed(self, condition: Condition | None) -> Condition | None:
        placed = condition and self.place(condition)
        if placed and (url := self._settings.trace_url) and (ids := placed.evidence.get("traces")):
            links = [url.replace("{trace}", quote(trace, safe="")) for trace in ids]
            return structs.replace(placed, evidence=placed.evidence | {"links": links})
        return placed

    def _deepen(self, key: str, condition: Condition) -> bool:
        """Follow the condition's depth. True if it is materially worse than people were told."""
        depth, evidence = condition.depth, condition.evidence
        if depth <= 0:
            return False
        depths = self.state.depths.setdefault(key, Depths(depth))
        if depth >= depths.deepest:
            depths.deepest = depth
            depths.examples = {k: evidence[k] for k in ("traces", "links") if evidence.get(k)}
        if worse := condition.sure and depth >= DEEPER * depths.told:
            depths.told = depth
        return worse

    def _end(self, key: str, successor: Alert | None) -> None:
        ended = structs.replace(self.state.announced.pop(key), state="resolved")
        if depths := self.state.depths.pop(key, None):
            ended.evidence = ended.evidence | depths.examples
        if successor and successor.severity != ended.severity:  # or it would read as a recovery
            ended.summary = f"This is now a {successor.severity}. {successor.summary}"
        self._publish(ended)

    def _draft(self, condition: Condition | None) -> Alert | None:
        if condition is None:
            return None
        name, settings = condition.name, self._settings
        configured = next((v for known, v in settings.alerts.items() if known == name), None)
        if configured and not configured.enabled:
            return None
        severity = (configured and configured.severity) or condition.severity
        severity = severity or CATALOGUE[name].severity
        labels = {"alertname": name, "severity": severity}
        remarks = {topic: text for topic, (on, text) in self.state.remarks.items() if name in on}
        return Alert(
            agent=self._identity["agent"],
            ts=self._now(),
            id="",
            name=name,
            state="firing",
            severity=severity,
            since=self._now(),
            labels=labels | self._identity | settings.labels | condition.labels,
            summary=" ".join((condition.summary, *remarks.values())),
            evidence=condition.evidence | remarks,
        )

    def _publish(self, alert: Alert) -> None:
        self.state.serial += 1
        alert.ts = self._now()
        alert.id = output_id("alert", _key(alert.name, self._identity), alert.ts, self.state.serial)
        self._emit(alert)


def _told(alert: Alert, keys: tuple[str, ...]) -> list[object]:
    return [alert.evidence.get(key) or None for key in keys]


def _key(name: str, labels: dict[str, Any]) -> str:
    return _labelled(name, *labels.items()) if labels else name


@lru_cache(maxsize=4096)  # the controller asks after the same few at every step
def _labelled(name: str, *labels: tuple[str, str | None]) -> str:
    return repr((name, sorted(item for item in labels if item[1])))

"""Compares what a run left in Kafka and Alertmanager with an undisturbed replay of its log.

It knows nothing of the faults, and shares only the engine with the workers.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from tests.support.kafka import read_topic
from trimtab.alerts.delivery import sent_labels
from trimtab.processors.engine.partition import Partition
from trimtab.wire.config.loader import load_config
from trimtab.wire.outputs import Action, Alert, Audit, Reject
from trimtab.wire.topics import Topics

Json = dict[str, Any]
_NOTE = b'{"type":"tick","note"'


@dataclass
class Witnessed:
    """What the run saw from outside Kafka."""

    config: Json
    secret: str
    events: dict[str, int]  # acknowledged, by agent
    bad_records: int
    notifications: list[Json]  # that reached Alertmanager's receiver
    cut_off: set[int]  # the places of those that Alertmanager was stopped straight after


@dataclass
class Verdict:
    figures: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def require_same(self, what: str, found: dict[Any, Any], wanted: dict[Any, Any]) -> None:
        if wrong := [key for key in found | wanted if found.get(key) != wanted.get(key)]:
            key = wrong[0]
            example = f"{key!r:.400}: {found.get(key)!r:.400}, not {wanted.get(key)!r:.400}"
            self.problems.append(f"{what}: {len(wrong)} differ, such as {example}")


def verify(address: str, topics: Topics, witnessed: Witnessed) -> Verdict:
    """The workers must have caught up and then been stopped politely."""
    verdict, stored = Verdict(), _stored_state(address, topics)
    log = read_topic(address, topics.events)
    replayed = _replay(log, witnessed, stored)
    outputs = [output for partition in replayed for output in partition.outputs]

    counted = {name: agent.counts.events for p in replayed for name, agent in p.agents.items()}
    verdict.require_same("events counted", counted, witnessed.events)
    rejects = sum(isinstance(output, Reject) for output in outputs)
    verdict.require_same("bad records", {"rejects": rejects}, {"rejects": witnessed.bad_records})
    verdict.figures["events"] = sum(witnessed.events.values())

    _check_forwards(verdict, log, replayed)
    for partition in replayed:
        found, wanted = _by_processor(stored[partition.number]), partition.checkpoint()
        verdict.require_same(f"state of partition {partition.number}", found, _by_processor(wanted))

    kinds = {topics.reports: (Action, Audit), topics.alerts: (Alert,), topics.rejects: (Reject,)}
    for topic, held in kinds.items():
        records = read_topic(address, topic)
        for kind in held:
            _check_outputs(verdict, kind, records, outputs)
    rollouts = [(o.agent, o.rollout.name) for o in outputs if type(o) is Action and o.rollout]
    verdict.figures["rollouts"] = len(set(rollouts))
    verdict.figures["SharedCause alerts"] = sum(
        type(o) is Alert and o.name == "SharedCause" for o in outputs
    )
    _check_control(verdict, read_topic(address, topics.control), outputs)
    check_pages(verdict, witnessed.notifications, witnessed.cut_off, outputs)
    return verdict


def _stored_state(address: str, topics: Topics) -> dict[int, dict[str, bytes]]:
    stored: dict[int, dict[str, bytes]] = defaultdict(dict)
    for record in read_topic(address, topics.changelog):
        piece, _, key = record.key.decode().partition(":")
        assert piece == "0", "this traffic's state is small enough to be stored whole"
        if key != "source":
            stored[record.partition][key] = record.value
    return stored


def _replay(
    log: list[Any], witnessed: Witnessed, stored: dict[int, dict[str, bytes]]
) -> list[Partition]:
    """Each partition from its start, to where its last checkpoint says that it got."""
    count = len(stored)
    config, secret = load_config(witnessed.config), witnessed.secret
    partitions = [Partition(config, number=n, of=count, secret=secret) for n in range(count)]
    last = [msgspec.msgpack.decode(stored[n]["partition"])["offset"] for n in range(count)]
    for record in log:
        if record.offset <= last[record.partition]:
            partitions[record.partition].apply(record.value, record.timestamp / 1000, record.offset)
    return partitions


def _by_processor(stored: dict[str, bytes | None]) -> dict[Any, Any]:
    parts: dict[Any, Any] = {}
    for key, value in stored.items():
        if value is not None and (key == "config" or key.startswith("blob/")):
            parts[key] = value
        elif value is not None:
            parts |= {(key, name): part for name, part in msgspec.msgpack.decode(value).items()}
    return parts


def _check_outputs(verdict: Verdict, kind: type, records: list[Any], outputs: list[Any]) -> None:
    """Every output is there, nothing else is, and each repeat is the same byte for byte."""
    name = kind.__struct_config__.tag
    written = Counter(r.value for r in records if json.loads(r.value)["type"] == name)
    wanted = {msgspec.json.encode(output): True for output in outputs if type(output) is kind}
    verdict.require_same(f"{name}s", dict.fromkeys(written, True), wanted)
    verdict.figures[f"{name}s"] = len(wanted)
    verdict.figures[f"{name}s written again"] = written.total() - len(written)


def _check_forwards(verdict: Verdict, log: list[Any], replayed: list[Partition]) -> None:
    """What partitions told each other is in the log, and nothing else that claims to be."""
    for name, mark in ("forwarded events", b'{"type":"forwarded"'), ("fleet notes", _NOTE):
        written = Counter((r.partition, r.value) for r in log if r.value.startswith(mark))
        sent = [f for p in replayed for f in p.forwards if f.record.startswith(mark)]
        wanted = {(forward.partition, forward.record): True for forward in sent}
        verdict.require_same(name, dict.fromkeys(written, True), wanted)
        verdict.figures |= {
            name: len(wanted),
            f"{name} written again": written.total() - len(written),
        }


def _check_control(verdict: Verdict, records: list[Any], outputs: list[Any]) -> None:
    """A client that starts now, and keeps the highest `seq`, holds the last action."""
    actions = sorted((json.loads(record.value) for record in records), key=lambda a: a["seq"])
    held = {action["agent"]: action["id"] for action in actions}
    verdict.require_same("control", held, {o.agent: o.id for o in outputs if type(o) is Action})


def check_pages(
    verdict: Verdict, notifications: list[Json], cut_off: set[int], outputs: list[Any]
) -> None:
    """Each page is for a spell that the replay has, and no spell pages twice.

    A spell that began and ended while nothing could be delivered does not page at all. A page
    that was `cut_off` may come once more, unless the alert was ended in between: that is our doing.
    """
    alerts = [output for output in outputs if type(output) is Alert]
    spells = {_spell(sent_labels(alert), alert.since) for alert in alerts}
    pages: Counter[tuple[str, int]] = Counter()
    in_doubt: dict[str, int] = {}  # by labels: the start of the spell whose page was cut off
    repeats = 0
    for place, each in enumerate(notifications):
        labels, since = _spell(each["labels"], datetime.fromisoformat(each["startsAt"]).timestamp())
        is_repeat = in_doubt.pop(labels, None) == since
        if each["status"] == "firing" and "worker" not in each["labels"]:  # not in the log
            pages[labels, since] += not is_repeat
            repeats += is_repeat
            if place in cut_off:
                in_doubt[labels] = since
    verdict.require_same("pages", dict(pages), dict.fromkeys(spells & pages.keys(), 1))
    verdict.figures |= {"alert spells": len(spells), "spells paged": len(pages)}
    verdict.figures["pages that Alertmanager repeated, having stopped as it sent them"] = repeats


def _spell(labels: dict[str, str], since: float) -> tuple[str, int]:
    return json.dumps(labels, sort_keys=True), round(since * 1000)

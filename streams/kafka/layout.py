"""The settings that each topic needs, those that it starts with, and an operator's changes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

REPLICATION = "replication.factor"  # not a setting in Kafka's own terms, but given like one
_MINUTE_MS = 60_000
_DAY_MS = 86_400_000
_POLICY = "cleanup.policy"
_MESSAGE_BYTES = 1_048_588  # Kafka's default, which a cluster may have lowered
_EVERY_TOPIC = ""

# Kafka compacts only closed segments, and a reader's start-up time is what is left over.
# Confluent Cloud takes no segment under 50 MiB.
_COMPACTED = {"segment.ms": 10 * _MINUTE_MS, "segment.bytes": 64 << 20}
_REQUIRED = {
    "events": {"message.timestamp.type": "LogAppendTime", _POLICY: "delete"},
    "changelog": {_POLICY: "compact"},
    "control": {_POLICY: "compact"},
}
# The broker compresses, not the worker: a service that lacks a codec then refuses only a setting.
_OPTIONAL: dict[str, Mapping[str, int | str]] = {
    "events": {"retention.ms": 7 * _DAY_MS},
    "changelog": {**_COMPACTED, "compression.type": "zstd"},
    "control": _COMPACTED,
    "alerts": {"retention.ms": 30 * _DAY_MS},
    "reports": {"retention.ms": 7 * _DAY_MS, "compression.type": "gzip"},
    "rejects": {"retention.ms": 7 * _DAY_MS},
}
KINDS = tuple(_OPTIONAL)  # `events` comes first, because the rest follow its size


class TopicPlan(NamedTuple):
    replicas: int
    insisted: dict[str, str]  # by the guarantees, or by the operator
    optional: dict[str, str]


def required(kind: str) -> Mapping[str, str]:
    return _REQUIRED.get(kind, {})


@dataclass(frozen=True)
class TopicSettings:
    """An operator's choices for new topics. An empty value leaves a setting to the broker.

    >>> TopicSettings.parse(["events:retention.ms=1000"]).plan("events", brokers=3).insisted
    {'retention.ms': '1000', 'message.timestamp.type': 'LogAppendTime', 'cleanup.policy': 'delete'}
    """

    chosen: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        """Raises ValueError."""
        chosen: dict[str, dict[str, str]] = {}
        for text in texts:
            name, equals, value = map(str.strip, text.partition("="))
            kind, _, key = name.rpartition(":")
            if not (equals and key and kind in (_EVERY_TOPIC, *KINDS)):
                raise ValueError(
                    f"--topic-setting {text!r} must read [TOPIC:]KEY=VALUE, "
                    f"where TOPIC is one of {', '.join(KINDS)}"
                )
            if key == REPLICATION and not (value.isdecimal() and int(value)):
                raise ValueError(f"--topic-setting {text!r} must give a number of replicas")
            for each in [kind] if kind else KINDS:
                if (needed := required(each).get(key, value)) != value:
                    raise ValueError(f"--topic-setting {text!r}: {each} must have {key}={needed}")
            chosen.setdefault(kind, {})[key] = value
        return cls(chosen)

    def plan(self, kind: str, brokers: int) -> TopicPlan:
        chosen = {**self.chosen.get(_EVERY_TOPIC, {}), **self.chosen.get(kind, {})}
        replicas = int(chosen.pop(REPLICATION, min(brokers, 3)))
        optional = {
            **_OPTIONAL[kind],
            "max.message.bytes": _MESSAGE_BYTES,
            "min.insync.replicas": max(replicas - 1, 1),
        }
        return TopicPlan(
            replicas,
            {**{key: value for key, value in chosen.items() if value}, **required(kind)},
            {key: str(value) for key, value in optional.items() if key not in chosen},
        )

"""Creates the topics, and checks that those which exist can keep the guarantees."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from msgspec import Struct

from trimtab.streams.kafka.cluster import Cluster, KafkaRefused
from trimtab.streams.service.runtime import Unavailable
from trimtab.wire.topics import Topics

log = logging.getLogger(__name__)

_TIMEOUT_MS = 5000
_REPLICAS = 3  # or as many as there are brokers
_MESSAGE_BYTES = 1_048_588  # Kafka's default, which a cluster may have lowered
_MINUTE_MS = 60_000
_DAY_MS = 86_400_000
_POLICY = "cleanup.policy"
_SET_ON_THE_TOPIC = "DYNAMIC_TOPIC_CONFIG"


class Source(Struct, frozen=True):
    """Which `events` topic this is. Offsets and homes in stored state mean nothing in another."""

    topic_id: str | None
    partitions: int


class _Wanted(NamedTuple):
    required: dict[str, str]
    initial: Mapping[str, int | str]  # an operator may change these


def _wanted(topics: Topics) -> dict[str, _Wanted]:
    # Kafka compacts only closed segments, and a reader's start-up time is what is left over.
    compacted = {"segment.ms": 10 * _MINUTE_MS, "segment.bytes": 32 << 20}
    log_of_events = {"message.timestamp.type": "LogAppendTime", _POLICY: "delete"}
    return {
        topics.events: _Wanted(log_of_events, {"retention.ms": 7 * _DAY_MS}),
        topics.changelog: _Wanted({_POLICY: "compact"}, compacted),
        topics.control: _Wanted({_POLICY: "compact"}, compacted),
        topics.alerts: _Wanted({}, {"retention.ms": 30 * _DAY_MS}),
        topics.reports: _Wanted({}, {"retention.ms": 7 * _DAY_MS, "compression.type": "gzip"}),
        topics.rejects: _Wanted({}, {"retention.ms": 7 * _DAY_MS}),
    }


def prepare_topics(cluster: Cluster, partitions: int) -> Source:
    """Blocks. `partitions` is used only if `events` is new. Raises Unavailable or KafkaRefused."""
    topics, wanted = cluster.topics, _wanted(cluster.topics)
    with _admin(cluster) as admin:
        found = _describe(admin, list(wanted))
        for name, settings in wanted.items():  # `events` comes first, and the rest follow its size
            if name not in found:
                _create(admin, name, partitions, settings)
                found |= _describe(admin, [name])
            else:
                _check_settings(admin, name, settings.required)
            if name == topics.events:
                partitions = found[name].partitions
    if (before := found[topics.changelog].partitions) != partitions:
        require_same(topics, Source(found[topics.events].topic_id, before), found[topics.events])
    return found[topics.events]


def find_source(cluster: Cluster) -> Source:
    """Blocks. Raises KafkaRefused if there is no `events` topic, or Unavailable."""
    name = cluster.topics.events
    with _admin(cluster) as admin:
        if found := _describe(admin, [name]):
            return found[name]
    raise KafkaRefused(
        f"topic {name} does not exist: it was deleted, or no worker has run with this env"
    )


def check_source(cluster: Cluster, expected: Source) -> None:
    """Blocks. Raises KafkaRefused if `events` is not the topic that it was, or Unavailable."""
    require_same(cluster.topics, expected, find_source(cluster))


def require_same(topics: Topics, stored: Source, found: Source) -> None:
    if stored.topic_id != found.topic_id:
        change = "was deleted and recreated, so the offsets in the stored state are not its own"
    elif stored.partitions != found.partitions:
        change = (
            f"has {found.partitions} partitions, but the stored state is for {stored.partitions}, "
            "so agents would be parted from their state"
        )
    else:
        return
    raise KafkaRefused(
        f"topic {topics.events} {change}. The state is untouched. "
        f"To start afresh, delete topic {topics.changelog} or use another --env"
    )


@contextlib.contextmanager
def _admin(cluster: Cluster) -> Iterator[KafkaAdminClient]:
    connection = cluster.connection
    try:
        admin = KafkaAdminClient(
            **connection.options(), client_id="trimtab", bootstrap_timeout_ms=_TIMEOUT_MS
        )
        with contextlib.closing(admin):
            yield admin
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"cannot reach Kafka at {connection}: {error}") from error


def _describe(admin: KafkaAdminClient, names: list[str]) -> dict[str, Source]:
    """Those of `names` that exist."""
    found = {}
    for topic in admin.describe_topics(names):
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            found[topic["name"]] = Source(topic.get("topic_id"), len(topic["partitions"]))
        elif error is errors.TopicAuthorizationFailedError:
            raise KafkaRefused(f"Kafka's ACLs do not let the worker describe topic {topic['name']}")
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error(topic["name"])
    return found


def _create(admin: KafkaAdminClient, name: str, partitions: int, wanted: _Wanted) -> None:
    replicas = min(_REPLICAS, len(admin.describe_cluster()["brokers"]))
    settings = {**wanted.initial, **wanted.required, "max.message.bytes": _MESSAGE_BYTES}
    settings["min.insync.replicas"] = max(replicas - 1, 1)
    topic = {
        "num_partitions": partitions,
        "replication_factor": replicas,
        "configs": {key: str(value) for key, value in settings.items()},
    }
    (answer,) = admin.create_topics({name: topic}, raise_errors=False)["topics"]
    error = errors.for_code(answer["error_code"])
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        if error.retriable:
            raise error(name)
        raise KafkaRefused(
            f"cannot create topic {name}: {answer['error_message'] or error.message}"
        )
    admin.wait_for_topics([name])
    if error is errors.NoError:
        log.info("Created topic %s with %d partitions", name, partitions)
    else:
        _check_settings(admin, name, wanted.required)


def _check_settings(admin: KafkaAdminClient, name: str, required: dict[str, str]) -> None:
    """Mend a topic that was left at the broker's defaults; never undo a person's choice."""
    if not required:
        return
    resource = ConfigResource("topic", name, list(required))
    actual: dict[str, Any] = admin.describe_configs([resource], config_filter="all")["topic"][name]
    for key, value in required.items():
        if key not in actual:
            raise KafkaRefused(
                f"Kafka's ACLs do not let the worker read the settings of topic {name}"
            )
        if actual[key]["value"] == value:
            continue
        if actual[key]["config_source"] == _SET_ON_THE_TOPIC or not _set(admin, name, key, value):
            raise KafkaRefused(f"topic {name} has {key}={actual[key]['value']}; set it to {value}")
        log.info("Set %s=%s on topic %s", key, value, name)


def _set(admin: KafkaAdminClient, name: str, key: str, value: str) -> bool:
    answer = admin.alter_configs([ConfigResource("topic", name, {key: value})])
    return bool(answer["topic"][name] == "OK")

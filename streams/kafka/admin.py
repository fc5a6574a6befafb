"""Creates the topics, and checks that those which exist can keep the guarantees."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from msgspec import Struct

from trimtab.streams.kafka.cluster import Cluster, KafkaRefused
from trimtab.streams.kafka.layout import KINDS, TopicPlan, TopicSettings, required
from trimtab.streams.service.runtime import Unavailable
from trimtab.wire.topics import Topics

log = logging.getLogger(__name__)

T = TypeVar("T")

_TIMEOUT_MS = 5000
_REQUEST_MS = 10_000
_HEARSAY_SECONDS = 3.0  # for news of a topic to reach every broker
_SET_ON_THE_TOPIC = "DYNAMIC_TOPIC_CONFIG"
_SETTING_REFUSED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


class Source(Struct, frozen=True):
    """Which `events` topic this is. Offsets and homes in stored state mean nothing in another."""

    topic_id: str | None
    partitions: int


def prepare_topics(
    cluster: Cluster, partitions: int, settings: TopicSettings | None = None
) -> Source:
    """Blocks. `partitions` is used only if `events` is new. Raises Unavailable or KafkaRefused."""
    topics, settings = cluster.topics, settings or TopicSettings()
    kinds = {getattr(topics, kind): kind for kind in KINDS}
    with _admin(cluster) as admin:
        found = _describe(admin, list(kinds))
        for name, kind in kinds.items():
            is_new = name not in found
            if is_new:
                plan = settings.plan(kind, len(admin.describe_cluster()["brokers"]))
                is_new = _create(admin, name, partitions, plan)
                found |= _patiently(partial(_describe, admin, [name]))
                if name not in found:
                    raise Unavailable(f"not every broker has heard of topic {name} yet")
            if not is_new:
                _check_settings(admin, name, required(kind))
            if name == topics.events:
                partitions = found[name].partitions
    if (before := found[topics.changelog].partitions) != partitions:
        require_same(topics, Source(found[topics.events].topic_id, before), found[topics.events])
    return found[topics.events]


def find_source(cluster: Cluster) -> Source:
    """Blocks. Raises KafkaRefused if there is no `events` topic, or Unavailable."""
    name = cluster.topics.events
    with _admin(cluster) as admin:
        if found := _patiently(partial(_describe, admin, [name])):
            return found[name]
    raise KafkaRefused(
        f"topic {name} does not exist: it was deleted, or no worker has run with this env"
    )


def check_source(cluster: Cluster, expected: Source) -> None:
    """Blocks. Raises KafkaRefused if `events` is not the topic that it was, or Unavailable."""
    require_same(cluster.topics, expected, find_source(cluster))


def require_same(topics: Topics, stored: Source, found: Source) -> None:
    if stored.topic_id != found.topic_id or stored.partitions > found.partitions:
        raise KafkaRefused(
            f"topic {topics.events} was deleted and recreated, so the offsets in the stored state "
            "are not its own. The state is untouched. "
            f"To start afresh, delete topic {topics.changelog} or use another --env"
        )
    if stored.partitions != found.partitions:
        env = f" --env {topics.env}" if topics.env else ""
        raise KafkaRefused(
            f"topic {topics.events} has {found.partitions} partitions, but the stored state is for "
            f"{stored.partitions}. To move each agent's state to its new partition, run "
            f"`trimtab grow --kafka ADDRESS{env}`, and then start the workers"
        )


def grow_topic(cluster: Cluster, name: str, partitions: int | None) -> Source:
    """Blocks. With no `partitions`, only describes it. Raises Unavailable or KafkaRefused."""
    with _admin(cluster) as admin:
        if not (found := _describe(admin, [name]).get(name)):
            raise KafkaRefused(f"topic {name} does not exist: no worker has run with this env")
        if partitions in (None, found.partitions):
            return found
        if found.partitions > (partitions := partitions or 0):
            raise KafkaRefused(f"topic {name} has {found.partitions} partitions, and cannot shrink")
        try:
            admin.create_partitions({name: partitions})
        except (errors.TopicAuthorizationFailedError, errors.PolicyViolationError) as error:
            raise KafkaRefused(f"cannot add partitions to {name}: {error}") from None
        while (found := _describe(admin, [name])[name]).partitions < partitions:
            time.sleep(0.1)  # until this broker has heard
        return found


def count_workers(cluster: Cluster) -> int:
    """Blocks. Raises Unavailable."""
    with _admin(cluster) as admin:
        group = cluster.topics.group
        return len(admin.describe_groups([group])[group]["members"])


@contextlib.contextmanager
def _admin(cluster: Cluster) -> Iterator[KafkaAdminClient]:
    connection = cluster.connection
    try:
        admin = KafkaAdminClient(
            **connection.options() | {"bootstrap_servers": cluster.roster.servers()},
            client_id="trimtab",
            bootstrap_timeout_ms=_TIMEOUT_MS,
            request_timeout_ms=_REQUEST_MS,
        )
        with contextlib.closing(admin):
            yield admin
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"cannot reach Kafka at {connection}: {error}") from error


def _patiently(ask: Callable[[], T]) -> T:
    """Any broker may answer, and one that has yet to hear of a new topic gives nothing."""
    deadline = time.monotonic() + _HEARSAY_SECONDS
    while not (answer := ask()) and time.monotonic() < deadline:
        time.sleep(_HEARSAY_SECONDS / 20)
    return answer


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


def _create(admin: KafkaAdminClient, name: str, partitions: int, plan: TopicPlan) -> bool:
    """False if another worker was first."""

    def attempt(settings: dict[str, str], *, trial: bool = False) -> tuple[Any, str]:
        size = {"num_partitions": partitions, "replication_factor": plan.replicas}
        topic = {name: {**size, "configs": settings | plan.insisted}}
        (answer,) = admin.create_topics(topic, validate_only=trial, raise_errors=False)["topics"]
        error = errors.for_code(answer["error_code"])
        return error, answer["error_message"] or error.message

    error, cause = attempt(plan.optional)
    if error in _SETTING_REFUSED and attempt({}, trial=True)[0] not in _SETTING_REFUSED:
        taken: dict[str, str] = {}
        for key, value in plan.optional.items():
            error, cause = attempt(taken | {key: value}, trial=True)
            if error in _SETTING_REFUSED:
                log.warning("Topic %s does without %s=%s: %s", name, key, value, cause)
            else:
                taken[key] = value
        error, cause = attempt(taken)
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        if error.retriable:
            raise error(name)
        advice = " (--topic-setting changes what is asked for)" if error in _SETTING_REFUSED else ""
        raise KafkaRefused(f"cannot create topic {name}: {cause}{advice}")
    admin.wait_for_topics([name])
    if error is errors.NoError:
        log.info("Created topic %s with %d partitions", name, partitions)
    return error is errors.NoError


def _check_settings(admin: KafkaAdminClient, name: str, needed: Mapping[str, str]) -> None:
    """Mend a topic that was left at the broker's defaults; never undo a person's choice."""
    if not needed:
        return
    resource = ConfigResource("topic", name, list(needed))
    describe = partial(admin.describe_configs, [resource], config_filter="all")
    actual: dict[str, Any] = _patiently(lambda: describe()["topic"][name])
    for key, value in needed.items():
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

import pytest
from kafka.admin import ConfigResource

from tests.support.kafka import admin
from tests.support.processes import wait_until
from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.cluster import Cluster, KafkaRefused
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics


@pytest.fixture
def cluster(kafka, kafka_env):
    return Cluster(KafkaConnection.parse(kafka), Topics(kafka_env))


def create(kafka, name, partitions=1, **configs):
    topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
    with admin(kafka) as client:
        client.create_topics({name: topic}, wait_for_metadata=True)


def setting(kafka, name, key):
    with admin(kafka) as client:
        found = client.describe_configs([ConfigResource("topic", name, [key])], config_filter="all")
    return found["topic"][name][key]["value"]


def test_topics_that_a_producer_made_with_defaults_are_mended_and_set_the_size(kafka, cluster):
    topics = cluster.topics
    create(kafka, topics.events, partitions=3)
    create(kafka, topics.control)

    source = prepare_topics(cluster, 8)

    assert source.partitions == 3
    assert prepare_topics(cluster, 8) == source
    assert setting(kafka, topics.events, "message.timestamp.type") == "LogAppendTime"
    assert setting(kafka, topics.control, "cleanup.policy") == "compact"
    assert setting(kafka, topics.changelog, "cleanup.policy") == "compact"


@pytest.mark.parametrize(
    ("topic", "key", "value"),
    [
        ("events", "cleanup.policy", "compact"),
        ("events", "message.timestamp.type", "CreateTime"),
        ("changelog", "cleanup.policy", "compact,delete"),
    ],
)
def test_a_setting_that_someone_chose_is_named_and_left(kafka, cluster, topic, key, value):
    name = getattr(cluster.topics, topic)
    create(kafka, name, **{key: value})
    with pytest.raises(KafkaRefused, match=f"{name} has {key}={value}; set it to"):
        prepare_topics(cluster, 1)
    assert setting(kafka, name, key) == value


def test_a_repartitioned_log_is_refused(kafka, cluster):
    prepare_topics(cluster, 1)
    with admin(kafka) as client:
        client.create_partitions({cluster.topics.events: 2})
        wait_until(
            lambda: len(client.describe_topics([cluster.topics.events])[0]["partitions"]) > 1
        )
    with pytest.raises(KafkaRefused, match="has 2 partitions, but the stored state is for 1"):
        prepare_topics(cluster, 1)

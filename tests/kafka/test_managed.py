"""Apache Kafka, set to the rules of managed services: a topic policy, and tokens that expire."""

import base64
import json
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from kafka.admin import ConfigResource
from kafka.record import MemoryRecords

import trimtab
from tests.support.kafka import admin, local_broker
from tests.support.processes import free_port, missing
from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.broker import MissingToolError, jars
from trimtab.streams.kafka.cluster import Cluster, KafkaRefused
from trimtab.streams.kafka.layout import TopicSettings
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.topics import Topics

STEERED = {
    "defaults": {
        "control": {"setpoint": 0.9, "min_interval": "100ms", "knobs": {"n": {"from": 1, "to": 9}}}
    }
}
NO_CODEC, GZIP = 0, 1
SESSION_SECONDS = 3


def token(lifetime=600):
    """Unsigned, which Kafka's stand-in for an identity provider accepts."""
    parts = {"alg": "none"}, {"sub": "app", "iat": time.time() - 60, "exp": time.time() + lifetime}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return "".join(f"{part.rstrip('=')}." for part in encoded)


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    folder, javac = tmp_path_factory.mktemp("managed"), shutil.which("javac")
    try:
        classes = jars() / "*"
    except MissingToolError as error:
        missing(str(error))
    policy = Path(__file__).with_name("ManagedPolicy.java")
    compiler = javac or missing("A JDK is needed: `apt install default-jdk-headless`.")
    subprocess.run([compiler, "-proc:none", "-cp", classes, "-d", folder, policy], check=True)
    plain, oauth, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    settings = {
        "listeners": f"CLIENT://{plain},OAUTH://{oauth},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": (
            "CLIENT:PLAINTEXT,OAUTH:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
        "connections.max.reauth.ms": SESSION_SECONDS * 1000,
        "create.topic.policy.class.name": "ManagedPolicy",
    }
    options = {"settings": settings, "variables": {"CLASSPATH": str(folder)}}
    with local_broker(port=int(plain.split(":")[1]), data=folder / "data", **options):
        yield SimpleNamespace(plain=plain, oauth=oauth, logs=folder / "data" / "logs")


def settings_of(managed, name):
    with admin(managed.plain) as client:
        found = client.describe_configs([ConfigResource("topic", name)])["topic"][name]
    return {key: each["value"] for key, each in found.items()}


def codecs_in(managed, name):
    """As they are on the broker's disk."""
    segments = managed.logs.glob(f"{name}-*/*.log")
    return {
        batch.compression_type for path in segments for batch in MemoryRecords(path.read_bytes())
    }


def test_the_loop_runs_on_the_defaults_and_on_tokens_that_expire(
    managed, serve, monkeypatch, tmp_path
):
    (tmp_path / "token").write_text(token(lifetime=-30) + "\n")
    variables = {"TRIMTAB_KAFKA_TOKEN_FILE": str(tmp_path / "token")}
    served = serve(
        "--partitions", 1, kafka=managed.oauth, variables=variables, config=STEERED, ready=False
    )
    served.child.wait_for_output("did not accept the token from", 60)
    (tmp_path / "token").write_text(token())
    served.wait_for(lambda: served.request("/readyz").status == 200, "the renewed token to work")

    monkeypatch.setattr(json, "token_for_the_test", token, raising=False)
    monkeypatch.setenv("TRIMTAB_KAFKA_TOKEN_SOURCE", "json:token_for_the_test")
    with trimtab.connect(f"kafka://{managed.oauth}", "a", knobs={"n": 0}) as tab:
        late = time.time() + 2 * SESSION_SECONDS

        def steered_after_sessions_have_ended():
            with tab.turn() as turn:
                turn.score(0.3 if time.time() > late else 0.9)
            return tab.action and tab.action.ts > late

        served.wait_for(steered_after_sessions_have_ended)
    assert served.report("a", tab.stats.sent)["counts"]["events"] == tab.stats.sent
    assert served.child.stop() == 0

    topics, said = Topics(), served.child.output()
    assert "trimtab.changelog does without compression.type=zstd: only gzip is supported" in said
    assert "trimtab.control does without segment.ms" in said
    assert (tmp_path / "token").read_text() not in said
    assert settings_of(managed, topics.changelog)["segment.bytes"] == str(64 << 20)
    assert codecs_in(managed, topics.changelog) == {NO_CODEC}
    assert codecs_in(managed, "trimtab.*") == {NO_CODEC, GZIP}


def test_an_operators_settings_and_compression_are_used(managed, serve, kafka_env):
    chosen = "retention.ms=99000000,events:retention.ms=88000000,control:segment.bytes="
    flags = "--partitions", 1, "--topic-setting", chosen, "--compression", "gzip"
    assert serve(*flags, kafka=managed.plain, env=kafka_env).child.stop() == 0
    topics = Topics(kafka_env)
    assert settings_of(managed, topics.events)["retention.ms"] == "88000000"
    assert settings_of(managed, topics.alerts)["retention.ms"] == "99000000"
    assert "segment.bytes" not in settings_of(managed, topics.control)
    assert GZIP in codecs_in(managed, topics.changelog)


def test_an_operators_setting_that_is_refused_is_not_dropped(managed, kafka_env):
    cluster = Cluster(KafkaConnection.parse(managed.plain, {}), Topics(kafka_env))
    with pytest.raises(KafkaRefused, match=r"segment\.bytes must be at least 52428800"):
        prepare_topics(cluster, 1, TopicSettings.parse([f"segment.bytes={32 << 20}"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("retention.ms", "must read"),
        ("event:retention.ms=1", "TOPIC is one of events"),
        ("cleanup.policy=delete", "changelog must have cleanup.policy=compact"),
        ("replication.factor=all", "a number of replicas"),
    ],
)
def test_a_bad_topic_setting_is_explained(text, cause):
    with pytest.raises(ValueError, match=cause):
        TopicSettings.parse([text])

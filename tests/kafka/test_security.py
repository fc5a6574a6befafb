"""TLS, SASL and the ACLs that docs/kafka.md lists, on a broker that enforces them."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

import trimtab
from tests.support.kafka import admin, local_broker
from tests.support.processes import free_port, missing

PASSWORD = "s3cret-of-the-test"
DOCS = Path(__file__).parents[2] / "docs" / "kafka.md"
STEERED = {"defaults": {"control": {"setpoint": 0.9, "knobs": {"examples": {"from": 1, "to": 9}}}}}


def documented_acls():
    row = r"^\| (worker|agent) \| (\w+) \| `([\w.]+)(\*?)` \| ([\w, ]+) \|$"
    for user, kind, name, prefix, operations in re.findall(row, DOCS.read_text(), re.MULTILINE):
        pattern = ACLResourcePatternType["PREFIXED" if prefix else "LITERAL"]
        resource = ResourcePattern(ResourceType[constant(kind)], name, pattern)
        for operation in operations.split(", "):
            allowed = ACLOperation[constant(operation)], ACLPermissionType.ALLOW
            yield ACL(f"User:{user}", "*", *allowed, resource)


def constant(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()


def self_signed(folder, name):
    """The certificate, and a file that holds it with its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split()
    request += "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key
    subprocess.run(["openssl", *request], check=True, capture_output=True)
    key.write_text(key.read_text() + certificate.read_text())
    return str(certificate), str(key)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Listeners for SASL over TLS and for client certificates. The plain one sets them up."""
    if not shutil.which("openssl"):
        missing("Install openssl, which makes this test's certificates.")
    folder = tmp_path_factory.mktemp("tls")
    (authority, keystore), (client, client_key) = (self_signed(folder, n) for n in ("b", "agent"))
    plain, sasl, mutual, controller = (f"127.0.0.1:{free_port()}" for _ in range(4))
    login = "org.apache.kafka.common.security.{}LoginModule required{};".format
    settings = {
        "listeners": f"CLIENT://{plain},SASL://{sasl},MUTUAL://{mutual},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": (
            "CLIENT:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL,CONTROLLER:PLAINTEXT"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client,
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": login("scram.Scram", ""),
        "listener.name.sasl.plain.sasl.jaas.config": login(
            "plain.Plain", f' user_agent="{PASSWORD}" user_worker="{PASSWORD}"'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with local_broker(port=int(plain.split(":")[1]), settings=settings), admin(plain) as setup:
        assert not setup.create_acls(list(documented_acls()))["failed"]
        setup.alter_user_scram_credentials(
            [
                UserScramCredentialUpsertion(u, "SCRAM-SHA-512", PASSWORD)
                for u in ("worker", "agent")
            ]
        )
        yield SimpleNamespace(
            sasl=sasl, mutual=mutual, authority=authority, client=client, client_key=client_key
        )


def signed_in(secured, user, mechanism="SCRAM-SHA-512"):
    return {
        "TRIMTAB_KAFKA_CA_FILE": secured.authority,
        "TRIMTAB_KAFKA_USERNAME": user,
        "TRIMTAB_KAFKA_PASSWORD": PASSWORD,
        "TRIMTAB_KAFKA_MECHANISM": mechanism,
    }


def test_the_loop_runs_with_only_the_documented_rights(secured, serve, monkeypatch):
    variables = signed_in(secured, "worker")
    served = serve("--partitions", 1, kafka=secured.sasl, variables=variables, config=STEERED)
    trusting = {"TRIMTAB_KAFKA_CA_FILE": secured.authority}
    certified = {"TRIMTAB_KAFKA_CERT_FILE": secured.client}
    certified["TRIMTAB_KAFKA_KEY_FILE"] = secured.client_key
    ways = {
        "scram": (f"kafka://{secured.sasl}", signed_in(secured, "agent")),
        "plain": (f"kafka+tls://agent:{PASSWORD}@{secured.sasl}", trusting),
        "mutual": (f"kafka+tls://{secured.mutual}", trusting | certified),
    }
    for agent, (address, variables) in ways.items():
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            tab = trimtab.connect(address, agent=agent, knobs={"examples": 0})

            def steered(tab=tab):
                with tab.turn() as turn:
                    turn.score(0.3)
                    return turn.knobs["examples"] > 0

            served.wait_for(steered, f"an action to reach the client that uses {agent}")
            tab.close()

    assert served.child.stop() == 0
    assert served.start().report("scram")["counts"]["scores"] > 0  # from its checkpoint
    assert PASSWORD not in served.child.output()


def test_a_worker_that_cannot_get_in_says_why_and_keeps_its_secret(secured, serve):
    def start(**changed):
        variables = signed_in(secured, "worker") | changed
        return serve(kafka=secured.sasl, variables=variables, ready=False).child

    wrong_password = start(TRIMTAB_KAFKA_PASSWORD=f"not-{PASSWORD}")
    wrong_authority = start(TRIMTAB_KAFKA_CA_FILE=secured.client)
    no_rights = start(TRIMTAB_KAFKA_USERNAME="agent")

    wrong_password.wait_for_output("Authentication failed", 30)
    wrong_authority.wait_for_output("certificate verify failed", 30)
    assert no_rights.wait() == 1
    assert "ACLs do not let the worker" in no_rights.output()
    for child in wrong_password, wrong_authority, no_rights:
        assert PASSWORD not in child.output()

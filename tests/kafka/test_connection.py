import pytest

from trimtab.wire.kafka import KafkaConnection, NoToken


@pytest.mark.parametrize(
    ("address", "servers", "protocol"),
    [
        ("localhost:9092", ["localhost:9092"], "PLAINTEXT"),
        ("kafka://a:1, b/", ["a:1", "b:9092"], "PLAINTEXT"),
        ("kafka+tls://[::1]:9093", ["[::1]:9093"], "SSL"),
        ("kafka://app:pw@a:1", ["a:1"], "SASL_PLAINTEXT"),
        ("kafka+tls://app:pw@a:1", ["a:1"], "SASL_SSL"),
    ],
)
def test_addresses(address, servers, protocol):
    options = KafkaConnection.parse(address, {}).options()
    assert (options["bootstrap_servers"], options["security_protocol"]) == (servers, protocol)


def test_variables_fill_in_what_the_address_leaves_out():
    environ = {
        "TRIMTAB_KAFKA_USERNAME": "other",
        "TRIMTAB_KAFKA_PASSWORD": "hunter2",
        "TRIMTAB_KAFKA_MECHANISM": "scram-sha-512",
    }
    connection = KafkaConnection.parse("kafka://a%40b@host", environ)
    assert (connection.username, connection.password) == ("a@b", "hunter2")
    assert connection.mechanism == "SCRAM-SHA-512"
    assert "hunter2" not in f"{connection} {connection!r}"


@pytest.mark.parametrize(
    ("address", "environ", "cause"),
    [
        ("http://app:hunter2@host", {}, "address reads"),
        ("kafka://app:hunter2", {}, "address reads"),
        ("host:99999", {}, "address reads"),
        ("", {}, "address reads"),
        ("app@host", {}, "TRIMTAB_KAFKA_PASSWORD"),
        ("host", {"TRIMTAB_KAFKA_MECHANISM": "GSSAPI"}, "SCRAM-SHA-256"),
        ("host", {"TRIMTAB_KAFKA_MECHANISM": "oauthbearer"}, "takes TRIMTAB_KAFKA_TOKEN_FILE"),
        ("app:hunter2@host", {"TRIMTAB_KAFKA_TOKEN_FILE": "t"}, "no user name or password"),
        ("host", {"TRIMTAB_KAFKA_TOKEN_SOURCE": "absent:token"}, "TOKEN_SOURCE: cannot import"),
        ("host", {"TRIMTAB_KAFKA_TOKEN_SOURCE": "json"}, "must name a function"),
        ("host", {"TRIMTAB_KAFKA_TOKEN_EXTENSIONS": "pool"}, "reads KEY=VALUE"),
        ("host", {"TRIMTAB_KAFKA_CA_FILE": "absent.pem"}, "CA_FILE: cannot use absent.pem"),
        ("host", {"TRIMTAB_KAFKA_CERT_FILE": "absent.pem"}, "CERT_FILE: cannot use absent.pem"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_is(address, environ, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        KafkaConnection.parse(address, environ)
    assert "hunter2" not in str(raised.value)


def test_a_token_file_is_read_anew_each_time(tmp_path):
    environ = {"TRIMTAB_KAFKA_TOKEN_FILE": str(tmp_path / "token")}
    environ["TRIMTAB_KAFKA_TOKEN_EXTENSIONS"] = "logicalCluster=a, identityPoolId=b"
    provider = KafkaConnection.parse("host", environ).options()["sasl_oauth_token_provider"]
    with pytest.raises(NoToken, match="No such file"):
        provider.token()
    for text in "first", "second":
        (tmp_path / "token").write_text(f"\ufeff{text}\r\n")
        assert provider.token() == text
    assert provider.extensions() == {"logicalCluster": "a", "identityPoolId": "b"}

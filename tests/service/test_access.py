import socket

import pytest
from click.testing import CliRunner

from tests.support.service import Served
from trimtab.cli import main
from trimtab.streams.service.http.access import Access

AGENT, OPERATOR = "agent-secret", "operator-secret"
TOKENS = {"TRIMTAB_AGENT_TOKEN": AGENT, "TRIMTAB_OPERATOR_TOKEN": OPERATOR}
PAUSE = {"op": "pause", "agent": "a"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("guarded"), variables=TOKENS) as served:
        yield served.start()


@pytest.fixture(scope="module")
def tokenless(tmp_path_factory):
    flags = "--allow-host", "Trimtab.Internal", "--external-url", "https://ops.example"
    with Served(tmp_path_factory.mktemp("tokenless"), *flags) as served:
        yield served.start()


@pytest.mark.parametrize(
    ("path", "body", "anonymous", "agent"),
    [
        ("/healthz", None, 200, 200),
        ("/", None, 200, 200),
        ("/runbook", None, 200, 200),
        ("/console/static/main.js", None, 200, 200),
        ("/v1/events", [], 401, 200),
        ("/v1/control/a", None, 401, 204),
        ("/metrics", None, 401, 200),
        ("/v1/commands", PAUSE, 401, 403),
        ("/v1/agents", None, 401, 403),
        ("/v1/alerts", None, 401, 403),
        ("/v1/export", None, 401, 403),
        ("/v1/traces/t", None, 401, 403),
        ("/console/data/fleet", None, 401, 403),
    ],
)
def test_each_token_opens_only_its_routes(guarded, path, body, anonymous, agent):
    def status(token):
        return guarded.request(path, body, {"Authorization": f"Bearer {token}"}).status

    assert guarded.request(path, body, {}).status == status("wr\xf6ng") == anonymous
    assert status(AGENT) == agent
    assert status(OPERATOR) in (200, 204)


def test_no_token_is_logged_even_from_a_malformed_request(guarded):
    with socket.create_connection(("127.0.0.1", guarded.port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {OPERATOR}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(1000)
    guarded.request("/healthz")
    assert "secret" not in guarded.child.output()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8470"}, 200),
        ({"Host": "trimtab.internal:8470"}, 200),
        ({"Host": "ops.example", "Origin": "https://ops.example"}, 200),
        ({"Origin": "https://ops.example", "Sec-Fetch-Site": "same-origin"}, 200),  # by a proxy
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_sites_cannot_use_a_service_that_has_no_tokens(tokenless, headers, status):
    assert tokenless.request("/v1/commands", PAUSE, headers).status == status
    assert tokenless.request("/v1/events", [], headers).status == status


def test_a_link_from_a_pager_opens_and_a_forged_host_reads_nothing(tokenless, guarded):
    assert tokenless.request("/", headers={"Sec-Fetch-Site": "cross-site"}).status == 200
    assert tokenless.request("/v1/agents", headers={"Host": "rebound.example"}).status == 403
    in_cluster = {"Host": "trimtab.svc", "Authorization": f"Bearer {AGENT}"}
    assert guarded.request("/v1/events", [], in_cluster).status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "trimtab.example"])
def test_beyond_loopback_both_tokens_are_needed(host):
    Access().check_safe_on("::1")
    Access(AGENT, OPERATOR).check_safe_on(host)
    for access in Access(), Access(operator_token=OPERATOR):
        with pytest.raises(ValueError, match="opt out with --no-auth"):
            access.check_safe_on(host)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--agent-token secret", "needs an operator token"),
        ("--agent-token secret --operator-token secret", "must differ"),
        ("--listen 8470", "HOST:PORT"),
        ("--alertmanager user:secret@localhost", "an Alertmanager URL reads"),
        ("--external-url http://user:secret@localhost", "--external-url"),
        ("--env a.b", "only letters"),
        ("--retention soon", "write it like 30s"),
        ("--config absent.yaml", "absent.yaml"),
        ("--otlp-spans spans", "need --kafka"),
    ],
)
def test_bad_options_stop_the_start(tmp_path, flags, reason):
    # The folder cannot be made, so nothing could listen even if a check were missing.
    (blocked := tmp_path / "file").touch()
    result = CliRunner().invoke(main, ["serve", "--data", str(blocked / "data"), *flags.split()])
    assert result.exit_code
    assert reason in result.output
    assert "secret" not in result.output

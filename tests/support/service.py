"""A real `trimtab serve` process, embedded or on Kafka."""

import contextlib
import http.client
import json
import socket
import subprocess
from typing import NamedTuple
from urllib.parse import quote

import pytest
import yaml

from tests.support.processes import Child, free_port, trimtab


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Served:
    """`child` is the process. After it is stopped or killed, `start` gives the same service."""

    def __init__(self, folder, *arguments, config=None, kafka=None, env=None, variables=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.data, self.config = free_port(), folder / "data", folder / "config.yaml"
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = variables or {}
        self.config.write_text(config if isinstance(config, str) else yaml.safe_dump(config or {}))
        self.command = trimtab(
            *("serve", "--listen", f"127.0.0.1:{self.port}", "--config", self.config),
            *(("--kafka", kafka) if kafka else ("--data", self.data)),
            *(("--env", env) if env else ()),
            *arguments,
        )
        self._children = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._children.close()

    def patch(self, code):
        """From its next start, run `code` in the process first. For making long waits short."""
        self.command[1:3] = "-c", f"import trimtab.cli\n{code}\ntrimtab.cli.main()"
        return self

    def start(self, ready=True):
        self.child = self._children.enter_context(Child(self.command, self.variables))
        if ready:
            self.wait_for(lambda: self.request("/readyz").status == 200, "the service to be ready")
        return self

    def wait_for(self, condition, what="the condition", timeout=90.0):
        return self.child.wait_for(condition, what, timeout)

    def request(self, path, body=None, headers=None):
        """A POST if there is a body. With no `headers`, it carries the operator token."""
        if headers is None and (token := self.variables.get("TRIMTAB_OPERATOR_TOKEN")):
            headers = {"Authorization": f"Bearer {token}"}
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 90)) as server:
            server.request("GET" if body is None else "POST", path, body, headers or {})
            response = server.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path):
        """The JSON, or None if there is no such thing yet."""
        reply = self.request(path)
        assert reply.status in (200, 204, 404), reply
        return reply.json() if reply.status == 200 else None

    def post(self, path, body):
        reply = self.request(path, body)
        assert reply.status == 200, reply
        return reply.json()

    def send(self, events):
        """Every one must be accepted."""
        receipt = self.post("/v1/events", list(events))
        assert not receipt["rejected"], receipt

    def report(self, agent, events=0):
        """Waits until the agent's report counts at least so many events."""

        def counted():
            report = self.get(f"/v1/agents/{quote(agent, safe='')}")
            return report and report["counts"]["events"] >= events and report

        return self.wait_for(counted, f"a report of {agent!r} with {events} events")

    def action(self, agent):
        return self.get(f"/v1/control/{quote(agent, safe='')}")

    def firing(self, name):
        return [alert for alert in self.get("/v1/alerts") if alert["name"] == name]

    def cli(self, *arguments):
        """Run a subcommand against this service; gives a CompletedProcess with text."""
        token = self.variables.get("TRIMTAB_OPERATOR_TOKEN")
        command = trimtab(*arguments, "--url", self.url, *(("--token", token) if token else ()))
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@pytest.fixture
def serve(tmp_path_factory):
    """`serve(*flags, config={...}, kafka=ADDRESS, env=NAME, variables={...})` gives a Served.

    On Kafka, commands need TRIMTAB_OPERATOR_TOKEN among the `variables`.
    """
    with contextlib.ExitStack() as services:

        def start(*arguments, ready=True, patch=None, **options):
            served = Served(tmp_path_factory.mktemp("service"), *arguments, **options)
            return services.enter_context(served.patch(patch) if patch else served).start(ready)

        yield start


@pytest.fixture(params=["embedded", "kafka"])
def runtime(request):
    """Options for `serve`, once for each runtime."""
    if request.param == "embedded":
        return {}
    return {"kafka": request.getfixturevalue("kafka"), "env": request.getfixturevalue("kafka_env")}


@pytest.fixture
def nobody():
    """A URL that refuses connections. The port is held, so no other test's server takes it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"

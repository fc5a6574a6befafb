"""Prometheus and Alertmanager on the files in deploy/, with only addresses and waits changed."""

import contextlib
import json
import shutil
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support.processes import Child, free_port, missing
from trimtab.streams.local.alertmanager import INSTALL, program

DEPLOY = Path(__file__).parents[2] / "deploy"
DEAD_MAN = '# webhook_configs: [{url: "https://heartbeat.example/your-check"'


def tool(name, package):
    return shutil.which(name) or missing(f"{name} is needed. Install it: `apt install {package}`.")


def fetch(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read()


@contextlib.contextmanager
def receivers():
    """Stands in for PagerDuty, Slack and a dead man's switch. Gives its URL and bodies by path."""
    received = {"/pager": [], "/slack": [], "/dead-man": []}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received[self.path].append(json.loads(body))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@contextlib.contextmanager
def alertmanager(folder, outside):
    """Gives its address."""
    shutil.copytree(DEPLOY / "alertmanager", folder)
    (folder / "pagerduty_routing_key").write_text("key")
    (folder / "slack_webhook_url").write_text(f"{outside}/slack")
    text = (folder / "alertmanager.yml").read_text().replace("/run/secrets", str(folder))
    config = yaml.safe_load(
        text.replace(DEAD_MAN, f"webhook_configs: [{{url: '{outside}/dead-man'")
    )
    config["global"] = {"pagerduty_url": f"{outside}/pager"}
    _hasten(config["route"])
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    command = [program() or missing(INSTALL), "--config.file=alertmanager.yml"]
    with _server([*command, "--storage.path=data", "--cluster.listen-address="], folder) as address:
        yield address


def _hasten(route):
    for wait in route.keys() & {"group_wait", "group_interval"}:
        route[wait] = "3s" if route[wait] == "30s" and wait == "group_wait" else "1s"
    for inner in route.get("routes", ()):
        _hasten(inner)


@contextlib.contextmanager
def prometheus(folder, worker, token, pager):
    """Gives a function that runs a query. Rules fire without their wait, which promtool tests."""
    folder.mkdir()
    (folder / "agent_token").write_text(token)
    text = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("/run/secrets", str(folder))
    text = text.replace("trimtab:8470", worker).replace("alertmanager:9093", pager)
    (folder / "prometheus.yml").write_text(text.replace(": 15s", ": 1s"))
    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))
    command = [tool("prometheus", "prometheus"), "--config.file=prometheus.yml"]
    with _server([*command, "--storage.tsdb.path=data"], folder) as address:

        def query(expression):
            answer = fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
            return json.loads(answer)["data"]["result"]

        yield query


@contextlib.contextmanager
def _server(command, folder):
    address = f"127.0.0.1:{free_port()}"
    with Child([*command, f"--web.listen-address={address}"], cwd=folder) as child:
        child.wait_for(lambda: fetch(f"http://{address}/-/ready"), f"{command[0]} to be ready")
        yield address

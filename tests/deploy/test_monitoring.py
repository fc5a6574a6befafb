"""The routes, templates, rules and dashboard, on real Alertmanager and Prometheus."""

import json
import random
import time

import pytest

from tests.deploy import servers
from tests.support.processes import wait_until

TOKENS = {"TRIMTAB_AGENT_TOKEN": "for-agents", "TRIMTAB_OPERATOR_TOKEN": "for-operators"}
STEERED = {"control": {"setpoint": 0.85, "knobs": {"examples": {"from": 1, "to": 10}}}}
CONFIG = {
    "agents": {"support": STEERED | {"floor": 0.9}, "panel": {"group": {"members": [*"abc"]}}}
}
# What Grafana would put in.
VARIABLES = {"$env": ".*", "$agent": "(support|panel)", "$__rate_interval": "1m"}


@pytest.fixture
def pager(tmp_path):
    """Alertmanager's address, and what it has sent to each receiver."""
    with (
        servers.receivers() as (outside, received),
        servers.alertmanager(tmp_path / "alertmanager", outside) as address,
    ):
        yield address, received


def post(address, *alerts):
    link = {"generatorURL": "http://127.0.0.1:8470/#/agent/a"}
    bodies = [{"labels": a, "annotations": {"summary": f"About {a['agent']}."}} for a in alerts]
    servers.fetch(f"http://{address}/api/v2/alerts", [body | link for body in bodies])


def pages(received):
    return [body["payload"] for body in received["/pager"] if body["event_action"] == "trigger"]


def test_names_stay_text_in_slack(pager):
    address, received = pager
    post(address, {"alertname": "DepthDecay", "severity": "ticket", "agent": "<!channel> & co"})
    [message] = wait_until(lambda: received["/slack"])[0]["attachments"]
    assert message["title"] == "DepthDecay for &lt;!channel&gt; &amp; co"
    assert message["text"].startswith("About &lt;!channel&gt; &amp; co. <http://127.0.0.1:8470/#")
    assert "<!" not in json.dumps(message)


def test_an_outage_silences_missing_scores_of_its_own_environment(pager):
    address, _ = pager
    silent = {"alertname": "ScoresMissing", "severity": "ticket", "agent": "a"}
    down = {"alertname": "TrimtabDown", "severity": "page", "agent": "", "env": "live"}
    post(address, down, silent | {"env": "live"}, silent | {"env": "staging"})

    def heard():
        url = f"http://{address}/api/v2/alerts?inhibited=false&filter=alertname%3DScoresMissing"
        return [alert["labels"]["env"] for alert in json.loads(servers.fetch(url))]

    wait_until(lambda: heard() == ["staging"], "only the other environment to be heard")


def traffic():
    """Enough of everything for each panel of the dashboard to have a line."""
    draw, now = random.Random(0), time.time()
    for n in reversed(range(1500)):
        common = {"agent": "support", "ts": now - 300 * n}
        yield common | {"type": "score", "value": draw.uniform(0.6, 0.9)}
        yield common | {"type": "score", "value": draw.uniform(0.6, 0.7), "anchor": f"a{n % 40}"}
    for n in range(60):
        for member in "abc":
            vote = {"member": member, "round": f"r{n}", "answer": draw.choice("xxxy")}
            yield {"type": "vote", "agent": "panel", **vote}


def test_prometheus_draws_a_worker_and_pages_when_it_dies(pager, serve, kafka, kafka_env, tmp_path):
    address, received = pager
    flags = "--alertmanager", f"http://{address}"
    worker = serve(*flags, config=CONFIG, variables=TOKENS, kafka=kafka, env=kafka_env)
    worker.send(traffic())
    target = f"127.0.0.1:{worker.port}"
    with servers.prometheus(tmp_path / "prometheus", target, "for-agents", address) as query:
        dashboard = json.loads((servers.DEPLOY / "grafana/trimtab.json").read_text())
        for panel in dashboard["panels"]:
            for expression in (target["expr"] for target in panel.get("targets", ())):
                for name, value in VARIABLES.items():
                    expression = expression.replace(name, value)
                drawn = expression.removesuffix(" or vector(0)").replace('="ticket"', '="page"')
                worker.wait_for(lambda drawn=drawn: query(drawn), drawn)
                assert query(expression)
        wait_until(lambda: received["/dead-man"], "the Watchdog")
        wait_until(lambda: not query("ALERTS"), "a healthy worker to have no alert")
        assert any(
            "under the floor" in page["summary"] for page in wait_until(lambda: pages(received))
        )

        received["/pager"].clear()
        worker.child.kill()
        down = wait_until(lambda: [p for p in pages(received) if p["class"] == "TrimtabDown"])
    assert down[0]["summary"].startswith("TrimtabDown: No Trimtab worker answers")
    assert "Watchdog" not in json.dumps([received["/slack"], received["/pager"]])

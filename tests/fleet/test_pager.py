"""Notifications at the pager, through the shipped routes on a real Alertmanager.

Its waits are ten times shorter here.
"""

import json
import time
from datetime import UTC, datetime
from urllib.parse import quote, unquote

import pytest

from tests.deploy import servers
from tests.fleet.cluster import Cluster
from tests.support.processes import wait_until

FLEET = {f"a{n:02}": ("birch" if n < 12 else "alder", None) for n in range(40)}
SETTLE = 4.5  # seconds: a group's wait and one interval, after which nothing more is on its way


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory):
    with (
        servers.receivers() as (outside, received),
        servers.alertmanager(tmp_path_factory.mktemp("pager") / "config", outside) as address,
    ):
        yield address, received


class Pager:
    """Each test has an environment of its own."""

    def __init__(self, address, received, env):
        self.address, self.received, self._env = address, received, env

    def post(self, *alerts, ended=False):
        """Each is its labels and its annotations."""
        ends = {"endsAt": datetime.now(UTC).isoformat()} if ended else {}
        bodies = [
            {"labels": {"severity": "page", "env": self._env} | labels, "annotations": notes} | ends
            for labels, notes in alerts
        ]
        servers.fetch(f"http://{self.address}/api/v2/alerts", bodies)

    def settled(self, count):
        """The notifications, once there are so many and any more have had time to come."""

        def ours():
            bodies = self.received["/pager"]
            return [b for b in bodies if b["payload"]["summary"].startswith(f"[{self._env}]")]

        wait_until(lambda: len(ours()) >= count, f"{count} notifications")
        time.sleep(SETTLE)
        return ours()


@pytest.fixture
def pager(alertmanager, request):
    return Pager(*alertmanager, request.node.name[:30])


def alert(name, agent, cause=None, **labels):
    notes = {"summary": f"About {agent}."} | ({"cause": cause} if cause else {})
    return {"alertname": name, "agent": agent, **labels}, notes


def test_one_model_under_12_of_40_agents_pages_once_and_an_unrelated_agent_once_more(pager):
    fleet = Cluster(FLEET).run(300, 10)
    fleet.run(90, 2, lambda _, model, __: {"failing": 0.9} if model == "birch" else {})
    own, shared = (
        [(each.labels, {"summary": each.summary}) for each in fleet.firing(name).values()]
        for name in ("ErrorRateHigh", "SharedCause")
    )
    assert (len(own), len(shared)) == (12, 12)
    pager.post(*own)
    pager.post(*shared)
    [page] = pager.settled(1)
    summary, agents = page["payload"]["summary"], ", ".join([*FLEET][:12])
    assert "SharedCause: Model birch is failing in 12 agents" in summary
    assert summary.endswith(f"Agents: {agents}")
    assert page["payload"]["custom_details"]["firing"].count("Model birch") == 1

    pager.post(alert("ErrorRateHigh", "a20", metric="calls"))
    _, second = pager.settled(2)
    assert "About a20." in second["payload"]["summary"]
    assert second["dedup_key"] != page["dedup_key"]

    pager.post(*own, ended=True)
    pager.post(*shared, ended=True)
    *_, end = notifications = pager.settled(3)
    assert len(notifications) == 3
    assert (end["event_action"], end["dedup_key"]) == ("resolve", page["dedup_key"])


def test_a_bad_release_pages_once_with_its_cause_and_a_link_that_silences_it(pager):
    agent = 'a "b" & c+d'
    pager.post(alert("QualityLow", agent))
    pager.post(alert("ScoreDrift", agent, "agent", judge="critic"))
    wait_until(lambda: agent in json.dumps(pager.received["/pager"]).replace("\\", ""))
    pager.post(alert("DisturbanceHigh", agent))
    [page] = pager.settled(1)
    assert f"] ScoreDrift: About {agent}." in page["payload"]["summary"]

    form, _, matchers = page["links"][0]["href"].partition("?filter=")
    assert form.endswith("/#/silences/new")
    query = "&".join(f"filter={quote(each)}" for each in unquote(matchers)[1:-1].split(","))
    matched = json.loads(servers.fetch(f"http://{pager.address}/api/v2/alerts?{query}"))
    assert [each["labels"]["alertname"] for each in matched] == ["ScoreDrift"]


def test_what_a_shared_cause_does_not_explain_is_still_heard(pager):
    judge = {"shared": "judge=critic", "signal": "quality"}
    slow = {"shared": "model=<!here>", "signal": "latency", "severity": "ticket"}
    pager.post(
        *(alert("SharedCause", agent, **judge) for agent in "abc"),
        *(alert("ScoreDrift", agent, judge="critic") for agent in "abd"),
        *(alert("SharedCause", agent, **slow) for agent in "def"),
        alert("LatencyDrift", "d", severity="ticket"),
        alert("ErrorRateHigh", "a", metric="calls"),
        alert("ScoreDrift", "b", judge="critic", incident="2"),
        alert("ScoreDrift", "e", "unknown", judge="critic"),
        ({"alertname": "ScoreDrift", "agent": "e", "judge": "z"}, {"cause": "mix", "summary": "!"}),
    )
    heard = sorted(page["payload"]["summary"].partition("] ")[2] for page in pager.settled(5))
    assert heard == [
        "ErrorRateHigh: About a.",
        "ScoreDrift (2 alerts): !",
        "ScoreDrift: About b.",
        "ScoreDrift: About d.",
        "SharedCause: About a. Agents: a, b, c",
    ]
    [ticket] = (body["attachments"][0] for body in pager.received["/slack"])
    assert ticket["title"].startswith("SharedCause, model=&lt;!here&gt;")
    assert "Agents: d, e, f\n" in ticket["text"] and "|Silence>" in ticket["text"]


def test_a_shared_cause_speaks_for_its_own_slice_and_no_other(pager):
    def sliced(name, agent, model):
        return alert(name, agent, incident="1", shared=f"model={model}")

    pager.post(
        *(alert("SharedCause", agent, shared="model=birch", signal="failures") for agent in "abc"),
        sliced("ErrorRateHigh", "a", "birch"),
        sliced("ScoreDrift", "b", "birch"),
        sliced("ErrorRateHigh", "c", "alder"),
    )
    heard = sorted(page["payload"]["summary"].partition("] ")[2] for page in pager.settled(2))
    assert heard == ["ErrorRateHigh: About c.", "SharedCause: About a. Agents: a, b, c"]

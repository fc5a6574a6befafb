"""An upgrade from the last release as docs/upgrading.md gives it, under that release's client."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.processes import missing
from tests.support.service import Served

RELEASE = "b641f6a"
HERE = Path(__file__).parent
TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}
KNOBS = {"examples": {"from": 0, "to": 9}}
CONFIG = {"agents": {"support": {"floor": 0.7, "control": {"setpoint": 0.9, "knobs": KNOBS}}}}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables under which this interpreter runs the old release."""
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "archive", "-o", folder / "release.tar", RELEASE]
    if (
        not shutil.which("git")
        or subprocess.run(archive, cwd=HERE.parents[1], check=False).returncode
    ):
        missing(f"git, and a clone whose history reaches back to {RELEASE}")
    subprocess.run(["tar", "-xf", "release.tar"], cwd=folder, check=True)
    return {"PYTHONPATH": str(folder / "src")}


def command(served, op, **fields):
    audit = served.post("/v1/commands", {"op": op, "agent": "support", "by": "ana", **fields})
    assert audit["applied"], audit


def upgrade(served, released, spawn, url, env=""):
    """Leaves the new release running. Returns the events that the agent sent."""
    served.variables = TOKEN | released
    served.start()
    agent = spawn([sys.executable, HERE / "old_agent.py", url, env], env=released)
    (page,) = served.wait_for(lambda: served.firing("QualityLow"))
    command(served, "set", knobs={"examples": 7}, reason="an incident")
    command(served, "set", mode="read_only")
    agent.wait_for_output("running 7 examples, read_only")
    assert agent.output().startswith(released["PYTHONPATH"])
    assert "holds" not in served.report("support")
    assert served.child.stop() == 0
    if not env:
        with closing(sqlite3.connect(served.data / "trimtab.db")) as db:
            db.execute("VACUUM INTO ?", (str(served.data.with_name("backup.db")),))

    served.variables = TOKEN
    served.start()
    holds = served.wait_for(lambda: served.report("support").get("holds"))
    assert [(each["value"], each["by"], each["reason"]) for each in holds] == [
        (7, "ana", "an incident"),
        ("read_only", None, None),
    ]
    assert [each["id"] for each in served.firing("QualityLow")] == [page["id"]]
    assert "running" not in agent.output().partition("running 7 examples, read_only")[2]
    command(served, "set", knobs={"examples": 2}, mode="halted")
    agent.wait_for_output("running 2 examples, halted")
    command(served, "resume")
    agent.wait_for(lambda: agent.output().endswith("examples, normal\n"), "the halt to end")

    assert agent.stop() == 0
    sent = json.loads(agent.output().splitlines()[-1])
    served.send([{"type": "gate", "agent": "support", "gate": "last", "verdict": "pass"}])
    served.wait_for(lambda: served.report("support")["safety"], "the end of the log")
    counts = served.report("support")["counts"]
    assert (sent["flushed"], counts["rejects"], counts["unjoined"]) == (True, 0, 0)
    assert (counts["turns"], counts["scores"]) == (sent["turns"], sent["turns"])
    return counts["events"]


def test_embedded_and_the_way_back(released, spawn, tmp_path):
    with Served(tmp_path, config=CONFIG) as served:
        served.command += ["--agent-token", "agent-secret"]
        released = released | {"TRIMTAB_AGENT_TOKEN": "agent-secret"}
        events = upgrade(served, released, spawn, served.url)
        assert served.child.stop() == 0

        shutil.rmtree(served.data)
        served.data.mkdir()
        shutil.copy(tmp_path / "backup.db", served.data / "trimtab.db")
        served.variables = TOKEN | released
        assert 0 < served.start().report("support")["counts"]["events"] < events
        assert served.action("support")["knobs"] == {"examples": 7}


def test_on_kafka(released, spawn, tmp_path, kafka, kafka_env):
    with Served(tmp_path, "--partitions", 2, config=CONFIG, kafka=kafka, env=kafka_env) as served:
        upgrade(served, released, spawn, f"kafka://{kafka}", kafka_env)

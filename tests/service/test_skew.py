"""Agents and hosts whose clocks are wrong. Only the process under test sees the wrong time."""

import sys
import time

import pytest

from tests.support.engine import HOUR, Bench
from tests.support.processes import wait_until

CONTROL = {"setpoint": 0.85, "min_interval": "100ms", "knobs": {"n": {"from": 1, "to": 9}}}
CONFIG = {"defaults": {"floor": 0.6, "control": CONTROL}}
TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}
AGENT = """
import sys, time
url, env, name, skew, works = sys.argv[1:]
time.time = lambda true=time.time: true() + float(skew)
import trimtab
tab = trimtab.connect(url, name, knobs={"n": 0}, env=env)
while True:
    print("mode", tab.mode)
    if works:
        with tab.turn() as turn:
            turn.score(0.3)
            print("steered up" if turn.knobs["n"] > 3 else "")
    time.sleep(0.03)
"""


@pytest.mark.parametrize("way", ["http", "kafka"])
def test_agents_with_wrong_clocks_are_steered_halted_and_reported(
    serve, spawn, kafka, kafka_env, way
):
    quick = "import trimtab.processors.engine.agent as a; a.BUSY_TICK = a.MUTE = 1"
    options = {"config": CONFIG, "variables": TOKEN, "patch": quick}
    served = serve("--partitions", 1, kafka=kafka, env=kafka_env, **options)

    def agent(name, skew, works="yes"):
        url = served.url if way == "http" else f"kafka://{kafka}"
        return spawn([sys.executable, "-c", AGENT, url, kafka_env, name, skew, works])

    agents = {"fast": agent("fast", 360), "slow": agent("slow", -3 * HOUR)}
    for name, child in agents.items():
        child.wait_for_output("steered up")
        halt = {"op": "set", "agent": name, "mode": "halted", "duration": 120}
        assert served.post("/v1/commands", halt)["applied"]
        child.wait_for_output("mode halted")
        assert "s from Trimtab's; going by Trimtab's" in child.output()
    served.wait_for(lambda: len(served.firing("ClockSkew")) == 2)
    assert {alert["summary"].partition(".")[0] for alert in served.firing("ClockSkew")} == {
        "The clock of fast is 6 minutes fast",
        "The clock of slow is 3 hours slow",
    }
    agent("fast", 360, works="").wait_for_output("mode halted")  # with nothing of its own sent


@pytest.mark.parametrize(("lead", "said"), [(360, "6 minutes fast"), (-3 * HOUR, "3 hours ago")])
def test_the_wrong_clock_of_any_other_sender_is_reported(lead, said):
    bench = Bench()
    for ts in lambda: bench.now + lead, lambda: bench.now:
        for _ in range(100):
            bench.send("turn", ts=ts())
            bench.wait(10)
    assert bench.states("ClockSkew") == ["firing", "resolved"]
    assert said in bench.alerts("ClockSkew")[0].summary


def test_a_long_backfill_is_no_wrong_clock():
    bench = Bench()
    for age in range(200, 2, -1):
        bench.send("turn", ts=bench.now - age * HOUR)
        bench.wait(10)
    assert not bench.alerts("ClockSkew")


def test_the_service_carries_on_when_its_hosts_clock_steps_a_day_and_back(
    serve, alertmanager, tmp_path
):
    stepped = tmp_path / "stepped"
    patch = "import os, time\n"
    patch += f"time.time = lambda t=time.time: t() + 86400 * os.path.exists({str(stepped)!r})"
    served = serve("--alertmanager", alertmanager.url, config=CONFIG, patch=patch)
    score = {"type": "score", "agent": "a", "value": 0.9}
    stepped.touch()
    served.send([score])
    served.report("a", 1)
    stepped.unlink()

    served.send([score | {"value": 0.1}] * 100)
    wait_until(lambda: alertmanager.pages("QualityLow"))
    audit = served.post("/v1/commands", {"op": "pause", "agent": "a"})
    assert audit["applied"]
    assert audit["ts"] == pytest.approx(time.time(), abs=HOUR)

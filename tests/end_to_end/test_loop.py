"""The main job: client, Apache Kafka, a Faust worker process and Alertmanager."""

import random
import statistics
import time
from collections import deque

import trimtab
from tests.support.processes import wait_until
from trimtab.core.units import DAY

CONTROL = {
    "setpoint": 0.85,
    "start": 2 / 9,
    "steps": 10,
    "min_interval": "100ms",
    "knobs": {"examples": {"from": 1, "to": 10}},
}


class Agent:
    def __init__(self, tab):
        self.tab, self.rng = tab, random.Random(7)
        self.disturbance = self.judge_bias = 0.0
        self.examples, self.qualities = 3, deque(maxlen=50)

    def judge(self, quality):
        return min(self.rng.gauss(quality + self.judge_bias, 0.04), 1.0)

    def work_until(self, condition, what):
        def work():
            with self.tab.turn() as turn:
                self.examples = turn.knobs["examples"]
                self.qualities.append(0.85 + 0.035 * (self.examples - 3) - self.disturbance)
                turn.score(self.judge(self.qualities[-1]), judge="grader")
            return condition()

        wait_until(work, what, timeout=120, interval=0.02)

    def on_target(self):
        return len(self.qualities) == 50 and abs(statistics.mean(self.qualities) - 0.85) < 0.03


def test_a_disturbance_moves_the_knobs_and_quality_recovers(serve, kafka, kafka_env):
    config = {"agents": {"support": {"control": CONTROL}}}
    served = serve("--partitions", 2, kafka=kafka, env=kafka_env, config=config)
    with trimtab.connect(
        f"kafka://{kafka}", "support", knobs={"examples": 3}, env=kafka_env
    ) as tab:
        agent = Agent(tab)
        agent.work_until(lambda: tab.action and agent.on_target(), "the first action")
        agent.disturbance = 0.15
        agent.qualities.clear()
        agent.work_until(agent.on_target, "quality to recover")
        assert agent.examples >= 6
    report = served.report("support", events=tab.stats.sent)
    assert report["counts"]["unjoined"] == tab.stats.dropped == 0
    assert 0.08 < report["disturbance"] < 0.25


def test_a_drifting_judge_pages_and_later_resolves(serve, kafka, kafka_env, alertmanager):
    flags = "--partitions", 2, "--alertmanager", alertmanager.url
    short_mute = "import trimtab.processors.engine.agent as a; a.MUTE /= 5; a.BUSY_TICK /= 5"
    serve(*flags, kafka=kafka, env=kafka_env, patch=short_mute)
    with trimtab.connect(f"kafka://{kafka}", "writer", knobs={"examples": 3}, env=kafka_env) as tab:
        agent, now = Agent(tab), time.time()
        for number in range(3000, 0, -1):
            tab.score(agent.judge(0.85), judge="grader", ts=now - number * DAY / 100)

        agent.judge_bias = -0.2
        agent.work_until(lambda: alertmanager.pages("ScoreDrift"), "a page")
        (page,) = alertmanager.pages("ScoreDrift", agent="writer", judge="grader", env=kafka_env)
        assert page["labels"]["severity"] == "page"
        assert "writer" in page["annotations"]["summary"]

        agent.judge_bias = 0.0
        agent.work_until(lambda: alertmanager.pages("ScoreDrift", "resolved"), "it to resolve")
    assert alertmanager.pages("Watchdog")

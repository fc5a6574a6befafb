import random

import msgspec
import pytest
from pytest import approx

import trimtab
from tests.support.engine import DAY, HOUR, Bench
from tests.support.learner import BAD_ITEM, FAULTS, Learner


@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS)))
def test_each_fault_raises_its_own_alert_and_no_other_and_it_resolves(seed, fault):
    learner, engine = Learner(seed), trimtab.Engine()
    assert not learner.play(engine, 300)
    learner.begin(fault)
    fired = [alert for _, alert in learner.play(engine, 600)]
    learner.begin(None)
    resolved = [alert for _, alert in learner.play(engine, 1300 if fault == "bad_memory" else 500)]
    expected = [FAULTS[fault]] if FAULTS[fault] else []
    assert [(a.name, a.state) for a in fired] == [(name, "firing") for name in expected]
    assert [(a.name, a.state) for a in resolved] == [(name, "resolved") for name in expected]
    assert all(alert.evidence["traces"] for alert in fired)
    if fault == "bad_memory":
        assert fired[0].evidence["items"] == [BAD_ITEM]
    if fault == "cut_results":
        assert (fired[0].evidence["cause"], fired[0].evidence["tool"]) == ("capture", "search")


def test_restarts_change_no_output():
    def run(restarts):
        learner, bench = Learner(1), Bench({"defaults": {"limits": {"traces": 28}}})
        for fault in "bad_memory", "cut_context", "backlog":
            learner.begin(fault)
            for number in range(250):
                for event in learner.task():
                    bench.now = event["ts"]
                    bench.append(msgspec.json.encode(event))
                if restarts and number % 40 == 0:
                    bench.restart()
        return msgspec.json.encode([bench.outputs, bench.report()])

    assert run(restarts=True) == run(restarts=False)


def test_the_report_has_the_four_watch_points():
    bench = Bench()
    bench.send("tool", tool="t", size=300)
    bench.send("tool", tool="t", size=0, status="ok")
    bench.send("tool", tool="t", size=0, status="paused")
    bench.send("tool", tool="t", error="fatal", truncated="silent")
    bench.send("call", tokens_in=1000, feedback_tokens=250, truncated="marked")
    bench.send("call", tokens_in=3000)
    bench.score(0.5, confidence=0.7, ts=bench.now - 60)
    for op in "admit", "admit", "admit", "reject", "evict", "cite":
        bench.send("memory", op=op, item="m")
    report = bench.report().feedback
    assert msgspec.structs.astuple(report.capture) == (100, 0.25, 0.25, 0.25)
    assert msgspec.structs.astuple(report.injection) == (2000, 0.25, 0.5, 0)
    assert msgspec.structs.astuple(report.evaluation) == (0.5, None, 0, 0.7, 60)
    assert (report.memory.admission_rate, report.memory.eviction_rate) == approx((0.75, 1 / 3))


def test_one_long_task_that_is_cut_throughout_is_no_alert():
    bench = Bench()
    for _ in range(200):
        bench.send("call", trace="long", truncated="silent")
    assert not bench.alerts("FeedbackTruncated")


def test_late_scores_of_a_replaced_version_are_kept_apart_and_name_their_judge():
    bench = Bench()
    for number in range(30):
        bench.send("turn", trace=f"old{number}", version="v1")
    for _ in range(3):
        bench.send("turn", version="v2", after=HOUR)
    for number in range(30):
        bench.score(0.2, trace=f"old{number}", judge="slow")
        for _ in range(10):
            bench.score(0.9, version="v2", judge="quick")
    bench.wait(20)
    (alert,) = bench.alerts("FeedbackStale")
    assert (alert.labels["judge"], alert.evidence["stale_version"]) == ("slow", "v1")
    evaluation = bench.report().feedback.evaluation
    assert (evaluation.mean_score, evaluation.stale_mean_score) == approx((0.9, 0.2))
    bench.wait(DAY + 600)
    assert bench.states("FeedbackStale") == ["firing", "resolved"]


def test_a_bad_item_is_named_without_its_companion_and_evicting_it_resolves():
    draw, bench = random.Random(1), Bench()
    bench.send("memory", op="admit", item="idle")
    for number in range(800):
        bad = draw.random() < 0.2
        for item in ["bad"] * bad + ["companion"] * (draw.random() < (0.7 if bad else 0.3)):
            bench.send("memory", op="cite", item=item, trace=str(number))
        bench.send("outcome", trace=str(number), success=draw.random() < (0.2 if bad else 0.9))
    bench.wait(20)
    (alert,) = bench.report().alerts
    assert (alert.evidence["items"], alert.evidence["never_cited"]) == (["bad"], ["idle"])
    bench.send("memory", op="evict", item="bad")
    assert bench.states("MemoryPolluted") == ["firing", "resolved"]


def test_junk_items_are_capped():
    bench = Bench({"defaults": {"limits": {"traces": 20}}})
    for number in range(1000):
        bench.send("memory", op="cite", item=str(number), trace=str(number))
        bench.send("outcome", trace=str(number), success=False, segment=str(number))
    assert bench.report().feedback.memory.items == 20
    assert len(bench.partition.checkpoint()["agent/a"]) < 20_000

import random

import numpy as np
import pytest

from tests.support.engine import DAY, HOUR, Bench


def run(bench, mean, count, gap=5, **fields):
    rng = random.Random(count)
    for number in range(count):
        value = min(max(rng.gauss(mean, 0.05), 0), 1)
        bench.score(value, after=gap, trace=f"{mean}-{number}", **fields)


def test_a_window_agrees_with_numpy_on_the_scores_that_it_spans():
    bench, rng, sent = Bench(), random.Random(1), []
    for _ in range(3000):
        bench.now += 0.5
        sent.append((bench.now - rng.uniform(0, 100), rng.betavariate(6, 2)))
        bench.score(sent[-1][1], ts=sent[-1][0])
    summary = bench.report().scores["quality"]["default"]
    values = [value for ts, value in sent if ts >= bench.now - summary.span]
    assert 300 <= summary.span <= 330
    assert summary.n == len(values)
    assert (summary.mean, summary.sd) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    quantiles = np.quantile(values, [0.1, 0.5, 0.9], method="inverted_cdf")
    assert [summary.p10, summary.p50, summary.p90] == pytest.approx(quantiles, abs=0.0025)


def test_a_sparse_window_stretches_to_twenty_scores_but_not_past_a_week():
    bench = Bench()
    run(bench, 0.8, 100, gap=HOUR)
    assert bench.report().scores["quality"]["default"].n == 20
    run(bench, 0.8, 30, gap=DAY)
    report = bench.report()
    assert (report.scores["quality"]["default"].n, report.quality) == (8, None)


def test_quality_weighs_metrics_whatever_their_rates_and_never_pools_judges():
    settings = {"quality": {"rules": 1, "help": 3}, "judges": {"lax": {"steer": False}}}
    bench = Bench({"defaults": settings})
    for _ in range(200):
        bench.score(1.0, metric="rules")
        bench.score(0.9, metric="help", judge="lax")
    bench.score(0.0, metric="help", judge="strict", anchor="frozen")
    for _ in range(20):
        bench.score(0.6, metric="help", judge="strict")
    assert bench.report().quality == pytest.approx(0.7)


def test_latency_and_cost_are_per_turn():
    bench = Bench()
    for number in range(1, 101):
        bench.send("call", cost=0.01, latency=0.1)
        bench.send("call", cost=0.02, latency=0.1)
        bench.send("turn", latency=number)
    report = bench.report()
    assert (report.latency.n, report.cost.mean) == (100, pytest.approx(0.03))
    assert report.latency.p90 == pytest.approx(90, rel=0.02)


def test_a_fall_and_recovery_is_one_page_with_examples_and_one_resolve():
    bench = Bench({"defaults": {"floor": 0.7, "trace_url": "https://traces.test/t/{trace}"}})
    for mean in 0.9, 0.5, 0.9:
        run(bench, mean, 150)
    fired, resolved = bench.alerts("QualityLow")
    assert (fired.state, fired.severity, resolved.state) == ("firing", "page", "resolved")
    assert fired.evidence["traces"][0].startswith("0.5-")
    assert fired.evidence["links"][0] == f"https://traces.test/t/{fired.evidence['traces'][0]}"


def test_a_sparse_agent_that_stays_under_the_floor_pages_once():
    bench, rng = Bench({"defaults": {"floor": 0.7}}), random.Random(3)
    for _ in range(2000):
        bench.score(min(max(rng.gauss(0.63, 0.15), 0), 1), after=60)
    assert bench.states("QualityLow") == ["firing"]


def test_a_very_busy_agent_pages_within_a_hundred_scores_of_crossing_the_floor():
    bench = Bench({"defaults": {"floor": 0.7}})
    for value in [1.0] * 700 + [0.0] * 300:
        bench.score(value, after=0.0001)
    assert not bench.alerts("QualityLow")
    for _ in range(200):  # it is surely under the floor after 65 of these
        bench.score(0.0, after=0.0001)
    [alert] = bench.alerts("QualityLow")
    assert alert.evidence["n"] == 1100


def test_one_failure_in_an_empty_window_and_late_healthy_scores_stay_quiet():
    bench = Bench({"defaults": {"floor": 0.7}})
    bench.score(0)
    bench.wait(60)
    assert bench.report().quality is None
    for number in range(50):
        bench.score(0.9, ts=bench.now - 2 * HOUR + number)
    bench.wait(60)
    assert not bench.alerts("QualityLow")
    assert bench.report().quality > 0.8


def test_removing_the_floor_resolves_its_alert():
    bench = Bench({"defaults": {"floor": 0.7}})
    run(bench, 0.3, 30)
    bench.restart(None)
    bench.wait(20)
    assert bench.states("QualityLow") == ["firing", "resolved"]

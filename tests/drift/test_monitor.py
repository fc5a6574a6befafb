import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from trimtab.core.units import DAY
from trimtab.processors.engine.snapshot import Snapshots
from trimtab.processors.monitor import Monitor, evidence, summarise

START = 1_750_000_000
SEEDS = range(5)


class Signal:
    """Feeds a monitor, and keeps the kinds that it has passed through."""

    def __init__(self, seed=0, **settings):
        self.monitor, self.rng = Monitor(**settings), np.random.default_rng(seed)
        self.now, self.changes = START, []

    def send(self, times, values):
        for ts, value in zip(np.asarray(times).tolist(), np.asarray(values).tolist(), strict=True):
            if self.monitor.observe(ts, value):
                self.changes.append(self.monitor.incident and self.monitor.incident.kind)

    def draw(self, n, mean, size=8):
        return self.rng.beta(mean * size, (1 - mean) * size, n)

    def run(self, days, mean, per_day=200, size=8):
        n = round(days * per_day)
        values = self.draw(n, mean, size) if size else 1.0 * (self.rng.random(n) < mean)
        self.send(self.now + np.arange(n) * DAY / per_day, values)
        self.now += days * DAY
        return self


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"mean": 0.6}, "fell"),
        ({"mean": 0.9}, "rose"),
        ({"mean": 0.75, "size": 1}, "widened"),
        ({"mean": 0.75, "size": 80}, "narrowed"),
    ],
)
def test_a_fault_fires_once_and_resolves_once(seed, fault, kind):
    signal = Signal(seed).run(10, 0.75).run(3, **fault)
    assert signal.monitor.incident.kind == kind
    assert signal.monitor.incident.onset == pytest.approx(START + 10 * DAY, abs=DAY / 4)
    assert None not in signal.changes
    signal.run(4, 0.75)
    assert signal.changes.index(None) == len(signal.changes) - 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_hundred_values_in_a_minute_are_enough(seed):
    signal, rate = Signal(seed), 5 * DAY
    signal.run(300 / rate, 0.9, rate).run(100 / rate, 0.5, rate)
    assert signal.changes[-1] == "fell"
    assert summarise(signal.monitor).maturity < 0.1
    signal.run(400 / rate, 0.9, rate)
    assert signal.changes.index(None) == len(signal.changes) - 1


def test_there_is_no_verdict_from_a_handful_of_values():
    signal = Signal().run(0.2, 0.9).run(0.2, 0.1)
    assert signal.changes == []
    assert summarise(signal.monitor).state == "learning"


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_history_sent_after_live_values_becomes_the_baseline(order):
    signal = Signal().run(0.05, 0.65, per_day=5_000)
    times = START - DAY * np.linspace(30, 0.1, 4_000)
    orders = {"oldest first": times, "newest first": times[::-1]}
    signal.send(orders.get(order, signal.rng.permutation(times)), signal.draw(times.size, 0.8))
    signal.run(0.1, 0.65, per_day=5_000)
    report = summarise(signal.monitor)
    assert report.state == "fell"
    assert report.baseline.mean == pytest.approx(0.8, abs=0.01)


def test_late_healthy_values_do_not_resolve_and_late_bad_ones_do_not_refire():
    signal = Signal().run(10, 0.8).run(0.5, 0.4)
    signal.send(np.full(300, START + 9.8 * DAY), signal.draw(300, 0.8))
    assert signal.changes[-1] == "fell"
    signal.run(1, 0.8)
    signal.send(np.full(300, START + 10.2 * DAY), signal.draw(300, 0.4))
    signal.run(1, 0.8)
    assert signal.changes.index(None) == len(signal.changes) - 1


def test_a_long_gap_keeps_the_baseline():
    signal = Signal().run(10, 0.8)
    signal.now += 90 * DAY
    assert signal.run(1, 0.8).changes == []
    assert signal.run(1, 0.6).changes[-1] == "fell"


def test_a_lasting_change_fires_for_ever_and_stays_out_of_the_baseline():
    signal = Signal().run(20, 0.8, 100).run(45, 0.68, 100)
    assert None not in signal.changes
    signal.run(12, 0.8, 100)
    assert summarise(signal.monitor).baseline.mean == pytest.approx(0.8, abs=0.01)
    assert len(signal.monitor.history.days()) <= 40


def test_accept_makes_the_change_normal_and_the_old_level_news():
    signal = Signal().run(10, 0.8).run(3, 0.6)
    assert signal.monitor.accept()
    assert not signal.monitor.accept()
    signal.changes.clear()
    assert signal.run(6, 0.6).changes == []
    assert summarise(signal.monitor).baseline.mean == pytest.approx(0.6, abs=0.02)
    assert signal.run(2, 0.8).changes[-1] == "rose"


def test_a_rise_that_turns_into_a_fall_is_renamed():
    signal = Signal().run(10, 0.7).run(2, 0.9).run(1, 0.4)
    assert signal.changes[-1] == "fell"
    assert None not in signal.changes


def test_a_one_sided_monitor_follows_improvements_in_silence():
    signal = Signal(watch="rise").run(10, 0.2, size=0).run(45, 0.01, size=0)
    assert signal.changes == []
    assert signal.run(1, 0.2, size=0).changes == ["rose"]


def test_three_failures_on_a_spotless_record_are_not_news():
    signal = Signal(watch="rise").run(30, 0, size=0)
    signal.send([signal.now] * 3, [1, 1, 1])
    assert signal.run(1, 0, size=0).changes == []
    assert signal.run(0.2, 0.5, size=0).changes == ["rose"]


@pytest.mark.parametrize("seed", SEEDS)
def test_twenty_values_a_day(seed):
    signal = Signal(seed).run(40, 0.75, 20)
    assert signal.changes == []
    assert signal.run(4, 0.55, 20).changes[-1] == "fell"


def test_a_steady_signal_is_judged_sooner():
    bursty, steady = (
        Signal(bursty=bursty).run(1, 0.85, 400, size=0).run(0.5, 0.5, 400, size=0)
        for bursty in (True, False)
    )
    assert steady.changes == ["fell"]
    assert min(steady.monitor.baseline.thresholds) < min(bursty.monitor.baseline.thresholds)


@pytest.mark.parametrize("days", [0.1, 40])
def test_half_a_million_values_that_shift_by_a_hair_are_quiet_on_every_replay(days):
    first, second = (
        Signal().run(days * 0.8, 0.8, 500_000 / days).run(days * 0.2, 0.795, 500_000 / days)
        for _ in range(2)
    )
    assert first.changes == []
    assert first.monitor == second.monitor


def test_a_canary_is_checked_against_the_borrowed_baseline():
    main, canary = Signal().run(10, 0.8), Signal(1)
    canary.now = main.now
    canary.monitor.borrow(main.monitor)
    assert canary.run(4, 0.6, 10).changes[-1] == "fell"
    assert evidence(canary.monitor)["baseline_mean"] == summarise(main.monitor).baseline.mean


def test_values_off_the_grid_keep_their_mean():
    signal = Signal()
    signal.send(START + np.arange(2_000) * 600, np.full(2_000, 0.924))
    assert summarise(signal.monitor).baseline.mean == pytest.approx(0.924, abs=1e-3)


def test_distances_agree_with_scipy_on_the_raw_values():
    signal = Signal().run(10, 0.8).run(2, 0.6)
    before, now = (
        np.repeat(np.linspace(0, 1, 21), counts)
        for counts in (signal.monitor.baseline.counts, signal.monitor.incident.counts)
    )
    found = evidence(signal.monitor)
    assert found["ks"] == pytest.approx(stats.ks_2samp(before, now).statistic, abs=1e-4)
    assert found["wasserstein"] == pytest.approx(stats.wasserstein_distance(before, now), abs=1e-4)
    assert found["current_mean"] == pytest.approx(0.6, abs=0.02)
    p, q = np.array(signal.monitor.baseline.counts), np.array(signal.monitor.incident.counts)
    assert found["jensen_shannon"] == pytest.approx(jensenshannon(p, q, base=2), abs=1e-4)
    p, q = p[p + q > 0] + 0.5, q[p + q > 0] + 0.5
    assert found["psi"] == pytest.approx(stats.entropy(p, q) + stats.entropy(q, p), abs=1e-4)


def test_a_restored_monitor_carries_on_identically():
    def pack(monitor):
        return Snapshots().dump("key", {"monitor": monitor})

    whole, restored = Signal(), Signal()
    for days, mean in [(0.3, 0.8), (5.01, 0.8), (0.52, 0.5), (0.11, 0.8), (3, 0.8)]:
        whole.run(days, mean)
        restored.run(days, mean)
        states = Snapshots().load("key", pack(restored.monitor), {"monitor": Monitor})
        restored.monitor = states["monitor"]
    assert whole.changes[-1] is None
    assert (whole.changes, pack(whole.monitor)) == (restored.changes, pack(restored.monitor))

"""The clock that stamps the log steps, and steps back."""

import random

import msgspec
import pytest

from tests.support.engine import DAY, HOUR, SECRET, Bench
from trimtab.core import clock
from trimtab.processors.engine.partition import Partition
from trimtab.wire.commands import Command, sign
from trimtab.wire.records import TICK_RECORD, Tick

CONTROL = {"setpoint": 0.85, "min_interval": "5s", "knobs": {"examples": {"from": 1, "to": 10}}}
CONFIG = {"defaults": {"floor": 0.6, "window": "20s", "control": CONTROL}}


class World(Bench):
    """`true` is the time. The log's clock is `error` ahead; agents and the worker are right."""

    def __init__(self, vouching):
        super().__init__(CONFIG)
        self.true, self.error, self.log, self._vouching = self.now, 0.0, [], vouching
        self._random = random.Random(1)
        for age in range(1500, 0, -1):
            self.score(self._random.gauss(0.85, 0.03), ts=self.true - age * 1000)
        self.work(30, 0.85)

    def append(self, record):
        self.now = self.true + self.error
        self.log.append((record, self.now, len(self.log)))
        return super().append(record)

    def work(self, seconds, quality):
        for _ in range(seconds // 2):
            for _ in range(8):
                self.true += 0.25
                self.score(min(self._random.gauss(quality, 0.03), 1), ts=self.true)
            self.append(msgspec.json.encode(Tick(ts=self.true)) if self._vouching else TICK_RECORD)

    def order(self, **fields):
        command = Command(agent="a", id=str(self.true), ts=self.true, **fields)
        return self.append(sign(command, SECRET))[-1]

    def baseline(self):
        return self.partition.agents["a"].readings.baseline_means["quality"]["default"]


def assert_carries_on(world):
    """Within a minute it steers, pages and obeys, on the true time, and a replay agrees."""
    since, effort = world.true, world.actions[-1].effort
    world.work(60, 0.3)
    assert world.states("QualityLow") == ["firing"]
    assert all(alert.since <= world.true for alert in world.partition.firing())
    assert "firing" in world.states("ScoreDrift")
    assert max(a.effort for a in world.actions if since < a.ts <= world.true) > effort
    assert world.order(op="set", mode="halted").applied
    assert world.actions[-1].ts == pytest.approx(world.true, abs=3)
    assert world.baseline() == pytest.approx(0.85, abs=0.01)
    assert not world.rejects

    again = Partition(world.config, secret=SECRET)
    again.apply_all(world.log)
    assert again.outputs == world.outputs


@pytest.mark.parametrize("vouching", [True, False], ids=["stamped ticks", "bare ticks"])
@pytest.mark.parametrize(
    ("step", "seconds"), [(DAY, 4), (2 * HOUR, 30), (20 * DAY, 4), (-DAY, 4), (-1.7e9, 30)]
)
def test_it_carries_on_after_a_step_there_and_back(vouching, step, seconds):
    world = World(vouching)
    world.error = step
    world.work(seconds, 0.85)
    world.restart()
    world.error = 0
    assert_carries_on(world)


@pytest.mark.parametrize("step", [2 * HOUR, -2 * HOUR, 400 * DAY])
def test_a_brokers_wrong_clock_lifts_no_halt_and_raises_a_ticket(step):
    world = World(vouching=True)
    world.order(op="set", mode="halted", duration=HOUR)
    world.error = step
    world.work(120, 0.85)
    assert world.partition.clock.now == pytest.approx(world.true, abs=1)
    assert world.actions[-1].mode == "halted"
    (ticket,) = world.alerts("ClockSkew")
    assert "Trimtab keeps the worker's time" in ticket.summary
    world.error = 0
    world.work(1000, 0.85)
    assert world.states("ClockSkew") == ["firing", "resolved"]


@pytest.mark.parametrize("vouching", [True, False])
def test_state_that_was_left_stuck_in_the_future_recovers(vouching):
    world = World(vouching=False)
    world.error = DAY
    world.work(4, 0.85)
    world.error, world._vouching = 0, vouching
    world.restart()
    world.work(14, 0.85)
    assert "24 hours ahead, and was put back" in world.alerts("ClockSkew")[0].summary
    assert_carries_on(world)


def test_a_real_outage_is_believed_at_the_first_tick_and_loses_no_event():
    world = World(vouching=True)
    world.true += DAY
    world.work(2, 0.85)
    assert world.partition.clock.now == world.true
    assert not world.alerts("ClockSkew")
    assert_carries_on(world)


def test_the_steady_clock_follows_only_a_step_that_lasts(monkeypatch):
    host = {"up": 5.0, "error": 0.0}
    monkeypatch.setattr(clock, "uptime", lambda: host["up"])
    monkeypatch.setattr(clock.time, "time", lambda: 1000 + host["up"] + host["error"])
    steady = clock.SteadyClock()

    def error_after(seconds, error):
        host.update(up=host["up"] + seconds, error=error)
        return steady.now() - 1000 - host["up"]

    assert [error_after(1, DAY), error_after(4, DAY), steady.step()] == [0, 0, DAY]
    assert [error_after(1, 0), steady.step()] == [0, 0]
    assert [error_after(100, -HOUR), error_after(44, -HOUR), error_after(2, -HOUR)] == [0, 0, -HOUR]


def test_slices_keep_no_moment_from_a_clock_that_was_put_back():
    bench = Bench()
    bench.now += 30 * DAY
    bench.score(0.8, attributes={"tenant": "t"})
    bench.now -= 30 * DAY
    for _ in range(200):
        bench.score(0.8, attributes={"tenant": "t"}, after=2)
        bench.append(TICK_RECORD)
    assert bench.report().slices.until <= bench.now

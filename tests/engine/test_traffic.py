"""`TrafficMissing`. Days and hours count from a Monday at midnight, UTC."""

import numpy as np
import pytest
from msgspec import json

from tests.support.engine import DAY, HOUR, Bench
from trimtab.wire.records import TICK_RECORD

MONDAY = 1_750_032_000.0
ALERT = "TrafficMissing"


def always(day, hour):
    return 40


def office(day, hour):
    return 40 * (day % 7 < 5 and 9 <= hour < 17)


def times(rate, since, until, seed=0):
    rng = np.random.default_rng([seed, int(since * 24)])
    hours = np.arange(round(since * 24), round(until * 24))
    hours = np.repeat(hours, rng.poisson([rate(*divmod(hour, 24)) for hour in hours]))
    return (MONDAY + HOUR * np.sort(hours + rng.random(hours.size))).tolist()


class Site(Bench):
    """A service that has been sent the history of `days` days, and is up from then on."""

    def __init__(self, rate, days, kind="turn", order=1, config=None):
        super().__init__(config)
        self.now, self.kind = MONDAY + days * DAY, kind
        past = times(rate, 0, days)[::order]
        self.append(json.encode([{"type": kind, "agent": "a", "ts": ts} for ts in past]))

    def wait(self, seconds):
        """A tick every ten minutes, all of which count as watched."""
        end = self.now + seconds
        while self.now < end:
            step = min(600, end - self.now)
            self.partition.state.last_tick = self.now = self.now + step
            self.partition.clock.watched += step
            self.append(TICK_RECORD)

    def live(self, rate, days, judged=False):
        since = (self.now - MONDAY) / DAY
        for ts in times(rate, since, since + days):
            self.wait(ts - self.now)
            self.send(self.kind)
            if judged:
                self.score(0.8)
        self.wait(MONDAY + (since + days) * DAY - self.now)

    @property
    def traffic(self):
        return self.report().signals.traffic


@pytest.mark.parametrize(("kind", "order"), [("turn", 1), ("call", -1)])
def test_a_stop_pages_once_from_backfilled_habit_and_ends_with_the_next_event(kind, order):
    site = Site(always, 9, kind, order)
    site.live(always, 0.25)
    site.wait(HOUR)
    assert not site.alerts(ALERT)
    site.restart()
    site.wait(2 * HOUR)
    (alert,) = site.alerts(ALERT)
    assert (alert.severity, alert.evidence["where"]) == ("page", {})
    assert f"a has sent no {kind}s since 25 Jun 05:5" in alert.summary
    assert site.traffic.state == "missing"
    site.send(kind)
    assert site.states(ALERT) == ["firing", "resolved"]


def test_nights_and_weekends_are_habit_and_a_silent_monday_is_not():
    site = Site(office, 11)
    site.live(office, 3)
    site.wait(10 * HOUR)
    assert not site.alerts(ALERT)
    site.wait(3 * HOUR)
    assert site.states(ALERT) == ["firing"]


def test_a_change_of_the_clocks_is_no_silence_even_for_a_busy_agent():
    def busy(day, hour):
        return 150 * (9 <= hour < 12)

    site = Site(busy, 8)
    site.live(busy, 1)
    site.live(lambda day, hour: busy(day, hour - 1), 1)
    assert not site.alerts(ALERT)


def test_an_agent_that_is_often_silent_for_hours_gets_more_rope():
    def fitful(day, hour):
        return 40 * (np.random.default_rng([day, hour // 4]).random() < 0.75)

    site = Site(fitful, 21)
    site.live(always, 1 / 24)
    site.wait(8 * HOUR)
    assert not site.alerts(ALERT)
    site.wait(5 * DAY)
    assert site.states(ALERT) == ["firing"]


def test_one_past_outage_teaches_no_habit():
    site = Site(lambda day, hour: 40 * (day != 3), 16)
    site.live(always, 1 / 24)
    site.wait(3 * HOUR)
    assert site.states(ALERT) == ["firing"]


@pytest.mark.parametrize(("days", "severities"), [(1, []), (4, ["ticket"])])
def test_a_young_agent_gets_a_ticket_at_most(days, severities):
    site = Site(always, days)
    site.wait(12 * HOUR)
    assert [alert.severity for alert in site.alerts(ALERT)] == severities


def test_history_alone_promises_nothing():
    site = Site(lambda day, hour: 40 * (day < 9), 10)
    site.wait(DAY)
    assert not site.alerts(ALERT)
    assert site.traffic.silent is None


def test_downtime_of_our_own_is_neither_silence_nor_habit():
    site = Site(always, 9)
    for _ in range(4):
        site.live(always, 1 / 24)
        site.now += 7 * HOUR - 1200
        site.append(TICK_RECORD)
        site.wait(1200)
    assert not site.alerts(ALERT)
    assert site.traffic.hours.counts[-7:-1] == [None] * 6
    site.wait(2 * HOUR)
    assert site.states(ALERT) == ["firing"]


def test_an_accepted_silence_may_come_again_but_a_longer_one_may_not():
    site = Site(always, 9)
    site.wait(4 * HOUR)
    assert site.command("accept")[-1].applied
    site.wait(2 * HOUR)
    assert site.traffic.state == "accepted"
    site.live(always, 1 / 24)
    site.wait(6 * HOUR)
    assert site.states(ALERT) == ["firing", "resolved"]
    site.wait(6 * HOUR)
    assert site.states(ALERT)[2:] == ["firing"]


def test_a_retired_agent_is_let_go_and_its_judge_is_never_blamed():
    site = Site(always, 9)
    site.live(always, 0.25, judged=True)
    site.wait(9 * DAY)
    assert site.states(ALERT) == ["firing", "resolved"]
    assert not site.alerts("ScoresMissing")
    assert site.traffic is None


def test_a_judge_is_blamed_only_for_the_time_in_which_there_was_work():
    site = Site(always, 1)
    site.live(always, 0.25, judged=True)
    site.wait(5 * HOUR)
    site.send("turn")
    site.wait(120)
    assert not site.alerts("ScoresMissing")
    site.live(always, 2 / 24)
    assert site.states("ScoresMissing") == ["firing"]


def test_the_report_has_the_last_week_and_its_band():
    site = Site(office, 22.5)
    site.wait(60)
    traffic, past = site.traffic, np.array(times(office, 0, 22.5))
    hours = traffic.hours
    assert hours.start == MONDAY + 15.5 * DAY
    assert hours.counts == np.histogram(past, hours.start + HOUR * np.arange(169))[0].tolist()
    counts, low, high = np.array([hours.counts, hours.low, hours.high])[
        :, np.array(hours.counts) > 0
    ]
    assert 0.75 <= np.mean((low <= counts) & (counts <= high)) < 1
    assert traffic.last_hour == hours.counts[-1]
    assert 15 < traffic.low < traffic.expected < traffic.high < 70


def test_history_is_bounded_and_survives_a_restart():
    site = Site(always, 40)
    site.live(always, 1.1)
    before = site.report()
    site.restart()
    assert site.report() == before
    assert max(map(len, site.stored.values())) < 10_000  # four weeks are kept, of forty days


def test_a_report_in_the_middle_of_a_backfill_is_whole():
    site = Site(always, 4)
    site.wait(60)
    site.send("turn", ts=MONDAY - 2 * DAY)
    for hours in site.traffic.hours, (site.wait(60) or site.traffic.hours):
        assert len(hours.counts) == len(hours.expected)
    assert hours.start == MONDAY - 2 * DAY

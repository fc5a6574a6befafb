import random

import pytest

from tests.support.engine import DAY, HOUR, START
from trimtab.processors.engine.rewind import rewound
from trimtab.processors.fleet.notes import Key, Tally, Window, packed
from trimtab.processors.fleet.pooling import pool, pooled_shifts, read
from trimtab.processors.fleet.series import MOST_BUCKETS, Series
from trimtab.processors.fleet.signals import SPANS


@pytest.mark.parametrize("lateness", [0, 3 * HOUR])
def test_windows_are_near_their_spans_and_an_incident_stays_out_of_the_baseline(lateness):
    draw, now = random.Random(0), START + 4 * DAY
    onset = now - 2 * DAY
    series = Series(Key("failures", "birch"), 0.05, incident=(onset - 3 * HOUR, now + 1))
    times = [START + 20 * n for n in range(4 * int(DAY) // 20)]
    for ts in sorted(times, key=lambda ts: ts + draw.uniform(0, lateness)):
        series.add(ts, float(ts >= onset))
        assert len(series.closed) <= 12 * MOST_BUCKETS  # bytes
    for span, window in zip(SPANS, series.windows(now, 0), strict=True):
        assert 0.6 * span <= 20 * window.n <= span + 30
        assert (window.mean, window.usual) == (1, 0)
        assert window.usual_n > 1000


@pytest.mark.parametrize("signal", ["failures", "quality", "latency"])
def test_the_boards_quick_look_gives_the_shift_that_its_careful_one_does(signal):
    draw = random.Random(0)

    def window():
        n, usual_n = (draw.choice([0, 5, 4000]) for _ in range(2))
        return Window(n, draw.random() / 3, usual_n, draw.random() / 5)

    def tally():
        windows = packed([Window(0, 0, 0, 0), *(window() for _ in SPANS[1:])])
        return Tally(Key(signal, "m"), START - HOUR * draw.random(), windows, draw.random(), None)

    cells = [(f"agent-{number}", tally()) for number in range(40)]
    careful = [pool(read(cells, span, START)).shift for span in range(len(SPANS))]
    assert pooled_shifts(cells, signal, START) == pytest.approx(careful)
    assert all(careful[2:])


def test_what_came_under_a_clock_that_is_put_back_ages_from_that_moment():
    series = Series(Key("failures", "birch"), 0.05)
    for second in range(300):
        series.add(START + DAY + second, 1.0)
    series = rewound(series, START + DAY + 300, START)
    assert series.windows(START, 0.0)[0].n == 300
    for second in range(600):
        series.add(START + second, 0.0)
    minute, *_, day = series.windows(START + 600, 0.0)
    assert (minute.mean, day.n, day.mean) == (0, 900, pytest.approx(1 / 3))

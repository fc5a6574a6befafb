import random

import pytest

from tests.support.engine import DAY, HOUR, START
from trimtab.processors.fleet.notes import Key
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

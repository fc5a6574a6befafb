import random

import pytest

from trimtab.processors.rollouts.blame import Blame
from trimtab.processors.rollouts.tally import CLUSTERS, BothSides


def looks(seed, conversations, draw):
    """Conversations of uneven length, alike within themselves, under a share that changes."""
    chance, tally = random.Random(seed), BothSides()
    for number in range(conversations):
        stage = min(number // 100, 2)
        side = tally.candidate if chance.random() < (0.1, 0.25, 0.5)[stage] else tally.usual
        cluster, value = chance.randrange(CLUSTERS), draw(chance, stage)
        for _ in range(chance.choice((1, 1, 2, 8))):
            side.add(stage, cluster, 1.0, value)
        if number % 20 == 0 and (gap := tally.gap()):
            yield gap


@pytest.mark.parametrize(
    "draw",
    [
        lambda chance, stage: chance.uniform(0, 0.6) + 0.2 * stage,
        lambda chance, stage: float(chance.random() < 0.97),
    ],
    ids=["trending", "nearly always right"],
)
def test_each_end_of_the_interval_is_rarely_wrong_however_often_it_is_read(draw):
    runs = [list(looks(seed, 700, draw)) for seed in range(150)]
    assert sum(any(gap.low > 0 for gap in run) for run in runs) <= 0.05 * len(runs)
    assert sum(any(gap.high < 0 for gap in run) for run in runs) <= 0.05 * len(runs)
    assert all(run[-1].high - run[-1].low < 0.25 for run in runs)


def test_a_flawless_record_still_leaves_doubt():
    *_, gap = looks(0, 200, lambda *_: 1.0)
    assert gap.gain == 0
    assert gap.low < -0.03


def test_failures_that_fall_by_chance_are_rarely_blamed_on_a_side():
    chance, blamed = random.Random(0), 0
    for _ in range(300):
        blame = Blame()
        for share in [0.1] * 50 + [0.5] * 50:
            point = chance.random()
            for _ in range(3):  # a conversation that keeps failing counts once
                blame.add(point, point < share, share)
            if blame.candidate_fails_more or blame.usual_fails_more:
                blamed += 1
                break
    assert blamed <= (0.01 + 0.05) * 300

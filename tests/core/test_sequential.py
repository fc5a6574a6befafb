import numpy as np
import pytest

from trimtab.core.sequential import Estimate, difference, interval, mean_of


def test_single_values_give_the_usual_standard_error():
    values = np.random.default_rng(1).random(50)
    estimate = mean_of([(1, value) for value in values])
    assert estimate == pytest.approx((values.mean(), values.var(ddof=1) / 50, 50))


def test_repeating_each_value_in_its_cluster_adds_no_certainty():
    values = np.random.default_rng(2).random(50)
    assert mean_of([(9, 9 * v) for v in values]) == pytest.approx(mean_of([(1, v) for v in values]))


def test_too_few_units_give_no_interval():
    assert interval(mean_of([])) is None
    assert difference(Estimate(1, 0.01, 500), Estimate(0, 0.01, 3)) is None


def test_reading_at_every_step_misleads_rarely_where_a_fixed_interval_often_does():
    rng, ours, fixed = np.random.default_rng(3), 0, 0
    counts = np.arange(1, 1001)
    for _ in range(200):
        values = rng.normal(size=counts.size)
        means = values.cumsum() / counts
        variances = ((values**2).cumsum() / counts - means**2) / np.maximum(counts - 1, 1)
        looks = [Estimate(*look) for look in zip(means, variances, counts, strict=True)][19::5]
        ours += any(not i.low <= 0 <= i.high for i in map(interval, looks))
        fixed += any(look.value**2 > 1.96**2 * look.variance for look in looks)
    assert ours <= 10
    assert fixed > 50

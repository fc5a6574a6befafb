from collections import Counter

import pytest

from trimtab.core.arms import arm_of, stable_fraction

TALKS = [f"c-{n}" for n in range(10_000)]


def test_the_hash_is_the_first_four_bytes_of_sha256():
    assert stable_fraction("abc") == 0xBA7816BF / 2**32


def test_arms_get_their_shares():
    counts = Counter(arm_of("a", talk, {"holdout": 0.1, "cheap": 0.3}) for talk in TALKS)
    shares = {arm: n / len(TALKS) for arm, n in counts.items()}
    assert shares == pytest.approx({"holdout": 0.1, "cheap": 0.3, "steered": 0.6}, abs=0.02)


def test_growing_an_arm_keeps_its_conversations():
    small, large = (
        {talk for talk in TALKS if arm_of("a", talk, {"holdout": share}) == "holdout"}
        for share in (0.1, 0.2)
    )
    assert small < large

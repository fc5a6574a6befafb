"""ScoreDrift when a new version takes some or all of the traffic."""

import pytest

from tests.support.engine import DAY
from tests.support.traffic import Traffic

SEEDS = range(3)


class TestVersions:
    def canary(self, traffic, days, share, mean, main="v1"):
        for _ in range(round(days * 1_000)):
            new = traffic.rng.random() < share
            value = traffic.draw(mean if new else 0.85)
            traffic.score(value, version="v2" if new else main, after=DAY / 1_000)
        return traffic

    @pytest.mark.parametrize("seed", SEEDS)
    def test_a_bad_canary_is_named_and_resolves_when_it_is_rolled_back(self, seed):
        traffic = self.canary(Traffic(seed=seed).scores(8, 0.85, version="v1"), 1.5, 0.05, 0.65)
        (page,) = traffic.alerts("ScoreDrift")
        assert page.labels["version"] == "v2"
        assert "check version v2" in page.summary
        assert not traffic.report().versions["v1"].replaced
        assert [each.version for each in traffic.report().drift] == [None, "v2"]
        assert self.canary(traffic, 0.6, 0, 0).states("ScoreDrift") == ["firing", "resolved"]
        for _ in range(100):
            traffic.score(0.2, version="v2", ts=page.ts)  # a slow judge's backlog
        traffic.wait(30)
        assert traffic.states("ScoreDrift") == ["firing", "resolved"]

    def test_a_canary_beside_traffic_with_no_version(self):
        traffic = self.canary(Traffic().scores(8, 0.85), 1.5, 0.05, 0.65, main=None)
        assert [page.labels["version"] for page in traffic.alerts("ScoreDrift")] == ["v2"]
        assert traffic.scores(3, 0.85).states("ScoreDrift") == ["firing", "resolved"]
        traffic.scores(1, 0.85, version="v3")
        assert [each.version for each in traffic.report().drift] == [None]

    def test_a_good_canary_is_quiet_and_becomes_the_incumbent(self):
        traffic = self.canary(Traffic().scores(8, 0.85, version="v1"), 1, 0.2, 0.85)
        self.canary(traffic, 0.5, 1, 0.85)
        assert not traffic.alerts("ScoreDrift")
        assert [each.version for each in traffic.report().drift] == [None]

    def test_a_bad_release_pages_once_until_it_is_accepted(self):
        traffic = Traffic().scores(8, 0.85, version="v1").scores(3, 0.6, version="v2")
        (page,) = traffic.alerts("ScoreDrift")
        assert page.evidence["version_changes"][0]["version"] == "v2"
        traffic.command("accept")
        traffic.scores(4, 0.6, version="v2")
        assert traffic.states("ScoreDrift") == ["firing", "resolved"]
        (stream,) = traffic.report().drift
        assert stream.baseline.mean == pytest.approx(0.6, abs=0.03)

import pytest

from tests.support.traffic import Traffic
from trimtab.wire.config.loader import ConfigError, load_config


def config(**rule):
    return {"defaults": {"window": "1m", "rules": {"Mine": rule}}}


def turns(traffic, seconds, latency):
    for _ in range(seconds // 2):
        traffic.send("turn", latency=latency)
        traffic.wait(2)
    return traffic


def test_a_rule_fires_only_once_it_has_held_for_long_enough():
    traffic = Traffic(config(figure="latency.p50", above=8, severity="page", **{"for": "5m"}))
    turns(turns(turns(traffic, 200, 20), 200, 1), 280, 20)
    assert not traffic.alerts("Mine")
    traffic.restart()
    (page,) = turns(traffic, 100, 20).alerts("Mine")
    assert (page.severity, page.evidence["value"]) == ("page", pytest.approx(20, rel=0.03))
    assert turns(traffic, 100, 1).states("Mine") == ["firing", "resolved"]


def test_a_rule_may_name_a_metric_and_the_values_of_its_labels():
    traffic = Traffic(config(figure="score_mean.quality.gpt-4.1", below=0.5))
    assert not traffic.scores(0.2, 0.2, judge="gpt-4").alerts("Mine")
    assert traffic.scores(0.2, 0.2, judge="gpt-4.1").alerts("Mine")


def test_a_name_with_dots_and_a_figure_that_is_not_known_yet():
    traffic = Traffic(config(figure="scores.quality.gpt-4.1.mean", below=0.5))
    assert not traffic.scores(0.2, 0.2, judge="gpt-4").alerts("Mine")
    assert traffic.scores(0.2, 0.2, judge="gpt-4.1").states("Mine") == ["firing"]


def test_a_rule_that_leaves_the_config_resolves():
    traffic = turns(Traffic(config(figure="counts.turns", above=3)), 60, 1)
    traffic.restart(None)
    assert turns(traffic, 30, 1).states("Mine") == ["firing", "resolved"]


@pytest.mark.parametrize(("sd", "sigmas", "fires"), [("daily", 8, True), ("single", 2, False)])
def test_a_band_round_the_baseline(sd, sigmas, fires):
    traffic = Traffic(config(figure="drift.quality.default", sigmas=sigmas, sd=sd))
    assert not traffic.scores(7, 0.8).alerts("Mine")
    assert bool(traffic.scores(1.2, 0.65).alerts("Mine")) == fires


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"figure": "latency.p91", "above": 1}, "figure.*latency.p91.*not a number"),
        ({"figure": "latency", "above": 1}, "not a number"),
        ({"figure": "latency.p90", "sigmas": 2}, "not a signal with a baseline"),
        ({"figure": "quality"}, "needs either"),
        ({"figure": "quality", "above": 0.2, "below": 0.8}, "always fire"),
        ({"figure": "quality", "below": 0.8, "for": "soon"}, "not a duration"),
    ],
)
def test_a_bad_rule_is_refused(rule, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(config(**rule))

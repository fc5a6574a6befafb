import pytest

import trimtab


def counts_after(events, **limits):
    engine = trimtab.Engine({"defaults": {"limits": limits}})
    for number, fields in enumerate(events):
        engine.feed({"type": "score", "agent": "a", "ts": 1.7e9 + number, "value": 0.8} | fields)
    [report] = engine.reports()
    return report.counts


@pytest.mark.parametrize(
    "names",
    [["judge"], ["metric"], ["segment"], ["version"], ["segment", "version"], ["judge", "version"]],
    ids="+".join,
)
def test_an_event_that_limits_turn_away_counts_once(names):
    events = [dict.fromkeys(names, f"name-{number}") for number in range(70)]
    assert counts_after(events).overflow == 6


def test_what_makes_room_is_counted_beside_them():
    items = [{"type": "memory", "op": "admit", "item": f"item-{n}"} for n in range(5)]
    counts = counts_after([*items, {"judge": "a"}, {"judge": "b"}], traces=3, streams=1)
    assert (counts.overflow, counts.forgotten) == (3, 2)


@pytest.mark.parametrize(
    ("value", "scale", "mean"),
    [
        (1.0000000000000002, None, 1),
        (-1e-9, None, 0),
        (5.0000005, [1, 5], 1),
        (1 + 1e-7, [1, 0], 0),
    ],
)
def test_a_score_a_rounding_step_outside_its_scale_is_at_its_end(value, scale, mean):
    engine = trimtab.Engine()
    engine.feed({"type": "score", "agent": "a", "value": value, "scale": scale})
    assert engine.reports()[0].scores["quality"]["default"].mean == mean
    assert counts_after([{}, {"value": 1.001}]).rejects == 1

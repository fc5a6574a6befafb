import numpy as np
import pytest

import trimtab
from tests.support.engine import DAY, HOUR, START, Bench
from trimtab.processors.signals.windows import Windows
from trimtab.wire.records import MAX_EVENT_BYTES


@pytest.fixture
def scored(monkeypatch):
    """Each admitted score and its time, as a processor gets them."""
    seen = []
    monkeypatch.setattr(Windows, "on_score", lambda _, score, ts: seen.append((score, ts)))
    return seen


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"value": 7, "scale": [1, 5]}, "value: 7 is outside the scale [1, 5]"),
        ({"value": 4}, "give its `scale`"),
        ({"value": 1, "scale": [1, 1]}, "scale: both ends"),
        ({"value": "good"}, "value: expected `float`"),
        ({}, "value: is required"),
        ({"value": 1, "ts": START + 365 * DAY}, "ahead of its arrival"),
        ({"value": 1, "ts": START * 1000}, "milliseconds"),
        ({"value": 1, "ts": "2025-06-01T10:00:00"}, "with a time zone"),
        ({"value": 1, "judge": "j" * 300}, "judge: expected `str` of length <= 256"),
        ({"value": 1, "effort": 2}, "effort:"),
        ({"value": 1, "notes": "x" * MAX_EVENT_BYTES}, "the limit is 65536"),
    ],
)
def test_a_bad_score_is_rejected_with_its_cause_and_moves_nothing(fields, reason):
    bench = Bench()
    bench.score(0.5)
    (reject,) = bench.send("score", **fields)
    assert reason in reject.reason
    assert (reject.agent, reject.offset) == ("a", 1)
    report = bench.report()
    assert (report.counts.events, report.scores["quality"]["default"].n) == (1, 1)


@pytest.mark.parametrize(
    "record",
    [b"", b"\xff\xfe", b"{", b"null", b'"score"', b'{"agent":"a","x":' + b"[" * 30_000],
    ids=range(6),
)
def test_an_unreadable_record_does_not_stop_the_partition(record):
    bench = Bench()
    bench.append(record)
    bench.score(1)
    assert len(bench.rejects) == bench.report().counts.scores == 1


def test_the_neighbours_of_a_bad_item_count():
    bench = Bench()
    good = b'{"type":"call","agent":"a","tokens_in":5}'
    bench.append(b'[%s,{"type":"tick"},{"type":"call"},%s]' % (good, good))
    assert [reject.index for reject in bench.rejects] == [1, 2]
    assert bench.report().counts.tokens_in == 10


def test_plain_variations_are_understood(scored):
    engine = trimtab.Engine({"defaults": {"judges": {"stars": {"scale": [1, 5]}}}})
    base = {"type": "score", "agent": "a", "metric": None, "unknown": {"x": 1}}
    for fields in (
        {"value": 4, "judge": "stars", "ts": "2025-01-01T01:00:00+01:00"},
        {"value": 2, "scale": [5, 1], "trace": 17},
        {"value": np.float32(0.75)},
        {"value": True},
    ):
        assert not [out for out in engine.feed(base | fields) if hasattr(out, "input")]
    assert [score.value for score, _ in scored] == [0.75, 0.75, 0.75, 1]
    assert (scored[0][1], scored[1][0].trace) == (1_735_689_600, "17")


def test_with_no_clock_a_lone_event_a_year_ahead_is_rejected_but_a_real_gap_is_not():
    engine = trimtab.Engine()
    for days in 0, 365, 0.001, 400, 400:
        outputs = engine.feed({"type": "call", "agent": "a", "ts": START + days * DAY})
        if days == 365:
            assert "365 days ahead" in outputs[0].reason
            assert engine.reports()[0].ts == START
    assert (engine.reports()[0].ts, engine.reports()[0].counts.calls) == (START + 400 * DAY, 3)


def test_a_repeated_id_counts_once_within_the_horizon():
    bench = Bench({"defaults": {"limits": {"ids": 50}}})
    for number in range(500):
        bench.send("call", id=f"e{number}", after=1)
        bench.send("call", id=f"e{max(number - 49, 0)}")
        if number % 70 == 0:
            bench.restart()
    report = bench.report()
    assert (report.counts.calls, report.counts.duplicates) == (500, 500)
    assert 49 <= report.horizons.ids <= 100


def test_an_export_far_longer_than_the_horizon_counts_once():
    bench = Bench({"defaults": {"limits": {"ids": 50}}})
    for first, last in (0, 600), (300, 900), (0, 900):
        for number in range(first, last):
            bench.score(0.5, id=f"row{number}", ts=START - 10 * DAY + number * 900)
        bench.wait(60)
        bench.restart()
    assert bench.report().counts.scores == 900


def test_one_judging_under_two_ids_is_one_score():
    bench = Bench()
    for id, judge in ("x", "j"), ("y", "j"), ("z", "other"):
        bench.score(1, id=id, turn="t1", judge=judge)
    assert bench.report().counts.scores == 2


def test_a_score_takes_what_it_lacks_from_its_turn(scored):
    bench = Bench()
    bench.send("turn", id="t1", trace="x", effort=0.3, version="v1", segment="billing", index=1)
    bench.send("turn", id="t2", trace="x", effort=0.6, version="v1", index=2, after=10)
    bench.send("turn", id="t3", trace="x", member="m", effort=0.9, after=10)
    bench.restart()
    bench.score(1, turn="t1", after=100)
    bench.score(1, trace="x", segment="own")
    bench.score(1, trace="x", member="m")
    bench.score(1, trace="elsewhere")
    assert [
        (s.effort, s.version, s.segment, s.index, s.joined, ts - START) for s, ts in scored
    ] == [
        (0.3, "v1", "billing", 1, True, 0),
        (0.6, "v1", "own", 2, True, 10),
        (0.9, None, None, None, True, 20),
        (None, None, None, None, False, 120),
    ]
    assert bench.report().counts.unjoined == 1


def test_a_score_that_names_only_its_turn_gets_its_trace_and_conversation(scored):
    bench = Bench()
    bench.send("turn", id="t1", trace="x", conversation="c")
    bench.score(1, turn="t1")
    bench.score(1, turn="t1", judge="other", trace="own", conversation="mine")
    assert [(s.trace, s.conversation) for s, _ in scored] == [("x", "c"), ("own", "mine")]


def test_turns_are_found_across_generations(scored):
    bench = Bench({"defaults": {"limits": {"turns": 10}}})
    for number in range(100):
        bench.send("turn", id=f"t{number}", effort=number / 100)
        if number >= 9:
            bench.score(1, turn=f"t{number - 9}")
    assert [score.effort for score, _ in scored] == [number / 100 for number in range(91)]


def test_a_pause_for_approval_is_not_an_error():
    bench = Bench()
    for _ in range(100):
        bench.send("tool", tool="refund", status="paused", error="permission", after=1)
    bench.wait(60)
    assert bench.report().counts.tool_errors == 0
    assert [output.name for output in bench.outputs] == ["Watchdog"]


def test_a_canary_does_not_retire_the_main_version_but_a_rollout_does():
    bench = Bench()
    for number in range(400):
        bench.send("turn", version="v2" if number % 20 == 0 else "v1", after=30)
    bench.send("turn", version="v2", after=8 * HOUR)  # the first of the morning
    versions = bench.report().versions
    assert not versions["v1"].replaced
    assert versions["v1"].share == pytest.approx(0.95, abs=0.01)
    for _ in range(61):
        bench.send("turn", version="v2", after=60)
    assert bench.report().versions["v1"].replaced
    assert bench.partition.agents["a"].readings.version == "v2"


def turns(bench, numbers, gap):
    for number in numbers:
        bench.send("turn", id=f"t{number}", after=gap)


def test_a_busy_agent_keeps_an_hour_of_turns_and_then_gives_the_room_back(scored):
    bench = Bench()
    turns(bench, range(40_000), gap=0.09)
    bench.restart()
    for number in 39_999, 37_000, 4_000, 0:
        bench.score(1, turn=f"t{number}")
    assert [score.joined for score, _ in scored] == [True, True, True, False]
    bench.now += HOUR
    bench.wait(20)
    bench.restart()
    assert sum(map(len, bench.stored.values())) < 150_000


def test_a_quiet_agent_keeps_no_more_turns_than_its_limit(scored):
    bench = Bench()
    turns(bench, range(2_600), gap=2)
    bench.score(1, turn="t600")
    bench.score(1, turn="t0")
    assert [score.joined for score, _ in scored] == [True, False]


def test_a_judge_beyond_reach_raises_a_ticket_that_names_the_setting():
    bench = Bench({"defaults": {"limits": {"turns": 50}}})
    for number in range(800):
        bench.send("turn", id=f"t{number}", after=1)
        bench.score(1, judge="nameless")
        bench.score(1, turn=f"t{number - (200 if number < 400 else 0)}")
    assert bench.states("ScoresUnjoined") == ["firing", "resolved"]
    assert "raise `limits.turns` (now 50)" in bench.alerts("ScoresUnjoined")[0].summary


def test_the_first_thumb_stands_and_a_changed_one_is_counted():
    bench = Bench()
    for id, value in ("up", 1), ("up", 1), ("down", 0):
        bench.score(value, id=id, turn="t1")
    report = bench.report()
    assert (report.counts.duplicates, report.counts.rescored) == (2, 1)
    assert report.scores["quality"]["default"].mean == 1


def test_the_version_that_has_the_traffic_now_is_followed():
    bench = Bench({"defaults": {"floor": 0.75, "window": "20s"}})
    for version, value, count in ("v41", 0.86, 490), ("v42", 0.6, 35):
        for _ in range(count):
            bench.send("turn", version=version, after=0.2)
            bench.score(value, version=version)
    assert bench.report().versions["v42"].share > 0.8
    bench.send("turn", version="v41", after=20)  # a straggler
    for _ in range(30):
        bench.score(0.6, version="v42", after=1)
    assert bench.alerts("QualityLow")[0].evidence["version"] == "v42"


def test_an_uneven_split_keeps_its_leader():
    bench, leaders = Bench(), set()
    for number, draw in enumerate(np.random.default_rng(0).random(3000)):
        bench.send("turn", version="v2" if number > 100 and draw < 0.35 else "v1", after=1)
        leaders.add(bench.partition.agents["a"].readings.version)
    assert leaders == {"v1"}


@pytest.mark.parametrize(
    "figure", ["latency.n", "scores.quality.default.n", "score_window_size.quality.default"]
)
def test_a_rule_on_a_count_fires_for_a_silent_agent(figure):
    bench = Bench({"defaults": {"rules": {"Silent": {"figure": figure, "below": 1}}}})
    for _ in range(100):
        bench.send("turn", latency=1, after=10)
        bench.score(1)
    assert not bench.alerts("Silent")
    bench.wait(900)
    assert bench.states("Silent") == ["firing"]
    bench.now += 8 * DAY
    bench.wait(20)
    assert bench.states("Silent") == ["firing"]

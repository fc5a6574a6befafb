import math
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import unruly
from tests.support.engine import START, Bench
from trimtab.wire.outputs import Action, Alert, Decision, Reject


def encoded(outputs):
    """Without where a reject was, which depends on how the log was batched."""
    return [msgspec.json.encode(output) for output in outputs if not isinstance(output, Reject)]


def run(log, disturb=lambda bench: None):
    bench = Bench(unruly.CONFIG)
    for bench.now, record in log:
        bench.append(record)
        disturb(bench)
    return bench, encoded([*bench.outputs, *map(bench.report, unruly.AGENTS)])


def numbers(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [number for item in value for number in numbers(item)]
    return [value] if isinstance(value, float) else []


@pytest.fixture(scope="module", params=[1, 2])
def undisturbed(request):
    log = list(unruly.log(request.param))
    return log, *run(log)


def test_the_log_is_eventful(undisturbed):
    _, bench, _ = undisturbed
    assert {Action, Decision, Reject} <= {type(output) for output in bench.outputs}
    fired = {output.name for output in bench.outputs if isinstance(output, Alert)}
    assert {"ScoreDrift", "QualityLow", "ErrorRateHigh", "RunawayTasks"} <= fired


def test_restoring_a_snapshot_or_reporting_at_any_point_changes_nothing(undisturbed):
    log, _, expected = undisturbed
    rng = random.Random(len(log))

    def disturb(bench):
        if rng.random() < 0.02:
            bench.restart()
        if rng.random() < 0.02:
            [bench.report(name) for name in bench.partition.agents]

    assert run(log, disturb)[1] == expected


def test_any_split_into_batches_gives_the_same_outputs(undisturbed):
    log, _, expected = undisturbed
    rng, batches = random.Random(len(log)), []
    for arrival, record in log:
        is_event = record.endswith(b"}") and not record.startswith(
            (b'{"type":"tick', b'{"type":"si')
        )
        if is_event and batches and batches[-1][:2] == (arrival, True) and rng.random() < 0.8:
            batches[-1][2].append(record)
        else:
            batches.append((arrival, is_event, [record]))
    batched = [
        (arrival, b"[%s]" % b",".join(records) if are_events else records[0])
        for arrival, are_events, records in batches
    ]
    assert len(batched) < len(log) / 2
    assert run(batched)[1] == expected


def test_knobs_stay_in_bounds(undisturbed):
    _, bench, _ = undisturbed
    steering = [action for action in bench.actions if action.knobs]
    assert len({action.effort for action in steering}) > 3
    for action in steering:
        assert 0 <= action.effort <= 1
        assert action.knobs["examples"] in range(1, 11)
        assert 0.2 <= action.knobs["temperature"] <= 0.9
        assert action.knobs["model"] in ("small", "large")


names = st.sampled_from(["", "a", "b", "c", "\0", "quality", "客服"])
amounts = st.sampled_from([0, 1, 5e-324, 0.5, 1e15, 10**12])
fractions = st.sampled_from([0, 1, 5e-324, 0.5])
answers = names | st.sampled_from([True, 0, -1.5, 1e308, 2**63])
extreme_events = st.fixed_dictionaries(
    {
        "type": st.sampled_from(
            ["turn", "call", "tool", "score", "score", "vote", "outcome", "gate", "memory"]
        ),
        "agent": st.sampled_from(unruly.AGENTS),
        "value": fractions,
        "verdict": st.sampled_from(["pass", "blocked"]),
        "op": st.sampled_from(["admit", "reject", "cite", "evict"]),
        **dict.fromkeys(["tool", "gate", "item", "round"], names),
    },
    optional={
        "ts": st.sampled_from([0, 1, START - 1e8, START - 86_400, START, START + 500]),
        "scale": st.sampled_from([[0, 1e15], [1, 0], [0, 5e-324], [-1e15, 1]]),
        "index": st.sampled_from([1, 2, 10**9]),
        "success": st.booleans(),
        "error": st.sampled_from(["fatal", "rate_limit"]),
        "truncated": st.just("silent"),
        "slots": st.dictionaries(names, answers | st.dictionaries(names, amounts), max_size=2),
        **dict.fromkeys(["answer", "applied"], answers),
        **dict.fromkeys(["effort", "confidence"], fractions),
        **dict.fromkeys(
            ["latency", "cost", "size", "tokens_in", "feedback_tokens", "resamples"], amounts
        ),
        **dict.fromkeys(
            ["trace", "turn", "member", "segment", "version", "conversation", "arm"], names
        ),
        **dict.fromkeys(["metric", "judge", "anchor", "action", "args", "result"], names),
    },
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(extreme_events, st.sampled_from([0, 1, 4000])), max_size=8))
def test_no_input_causes_an_internal_error_or_a_number_that_is_not_finite(cycle):
    bench = Bench(unruly.CONFIG)
    for _ in range(40):
        for event, gap in cycle:
            bench.send(**event, after=gap)
    bench.restart()
    bench.wait(30)
    outputs = [*bench.outputs, *map(bench.report, bench.partition.agents)]
    assert all(map(math.isfinite, numbers(msgspec.to_builtins(outputs))))


def as_arrays(log):
    """Most hold one agent's events, with ids. Some are sent again, at once or later."""
    rng, held, sent = random.Random(0), [], [b"[]"]
    for number, (arrival, record) in enumerate(log):
        if record.startswith((b'{"type":"tick', b'{"type":"si')):
            yield arrival, record
            continue
        has_id = b'"id"' in record or rng.random() < 0.05
        held.append(record if has_id else b'{"id":"e%d",%s' % (number, record[1:]))
        if rng.random() < 0.6:
            sent.append(b"[%s]" % b",".join(held))
            held.clear()
            yield arrival, sent[-1]
            if rng.random() < 0.1:
                yield arrival, rng.choice([sent[-1], rng.choice(sent)])


@pytest.mark.parametrize("arrays", [False, True], ids=["events", "arrays"])
def test_taking_each_agents_events_together_changes_no_output_and_no_state(undisturbed, arrays):
    log, bench, _ = undisturbed
    if arrays:
        bench, _ = run(log := list(as_arrays(log)))
    rng, ours = random.Random(len(log)), Bench(unruly.CONFIG).partition
    records, at = [(record, arrival, at) for at, (arrival, record) in enumerate(log)], 0
    while at < len(records):
        end = at + rng.randrange(1, 400)
        ours.apply_all(records[max(at - 3, 0) : end])  # a fetch may repeat what was applied
        at = end

    def by_agent(outputs):
        return sorted(outputs, key=lambda output: output.agent)

    assert ours.outputs != bench.outputs
    assert by_agent(ours.outputs) == by_agent(bench.outputs)
    assert ours.checkpoint() == bench.partition.checkpoint()

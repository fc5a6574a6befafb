import asyncio
import json
import math
import random

import msgspec
import pytest
from click.testing import CliRunner
from pytest import approx

from tests.support.engine import Bench
from trimtab.cli.calibrate import command
from trimtab.client.consistency import Reference
from trimtab.core.slots import observe
from trimtab.offline import calibrate

TONES, UNITS = {"formal": 0.6, "plain": 0.3, "chatty": 0.1}, {"1 kg": 0.8, "1 l": 0.2}
REFERENCE = {
    "slots": [
        {"name": name, "values": list(shares), "distribution": list(shares.values())}
        for name, shares in (("tone", TONES), ("unit", UNITS))
    ],
    "kl_threshold": 0.22,
}
GOOD, BAD = {"tone": TONES, "unit": UNITS}, {"tone": TONES, "unit": {"1 l": 1.0}}
ALERT = "ConsistencyDrift"


def labels(draw, **changed):
    return {n: draw.choices(list(s), list(s.values()))[0] for n, s in (GOOD | changed).items()}


def probabilities(draw):
    slots = {n: {v: draw.gammavariate(15 * p, 1) for v, p in s.items()} for n, s in GOOD.items()}
    return {n: {v: x / sum(s.values()) for v, x in s.items()} for n, s in slots.items()}


def test_a_check_normalises_values_and_blames_a_slot():
    reference = Reference(REFERENCE)
    logs = {"1000 g": math.log(0.8), "1 Litre": math.log(0.2)}
    assert reference.check({"tone": TONES, "unit": logs}).kl == approx(0)
    for slots in BAD, {"tone": TONES}, {"tone": TONES, "unit": ["1 m"] * 5}:
        check = reference.check(slots)
        assert (check.ok, check.worst, check.shares["unit"]) == (False, "unit", approx(1))


def test_one_label_is_refused_by_name():
    with pytest.raises(ValueError, match="slot 'unit': one label is not a distribution"):
        Reference(REFERENCE).check({"tone": TONES, "unit": "1 kg"})


def test_resampling_stops_at_a_pass_or_gives_the_nearest_at_its_limit():
    reference, nearer = Reference(REFERENCE), {"tone": TONES, "unit": {"1 l": 0.8, "1 kg": 0.2}}
    passed = reference.resample(iter([BAD, GOOD]).__next__, dict)
    assert (passed.output, passed.resamples, passed.check.ok) == (GOOD, 1, True)
    outputs = iter([BAD, nearer, BAD, GOOD])

    async def draw():
        return next(outputs)

    failed = asyncio.run(reference.aresample(draw, dict))
    assert (failed.output, failed.resamples, failed.check.ok) == (nearer, 2, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"distribution": [1.0]}, "a share for each"),
        ({"distribution": [0.5, 0.2]}, "adds up to 0.7"),
        ({"values": ["Yes", "yes"]}, "the same once normalised"),
    ],
)
def test_a_bad_reference_says_why(change, words):
    with pytest.raises(ValueError, match=words):
        Reference({"slots": [REFERENCE["slots"][1] | change]})


@pytest.mark.parametrize("seed", range(5))
def test_the_pipeline_names_the_slot_that_moved_and_resolves(seed):
    draw, bench = random.Random(seed), Bench({"defaults": {"consistency": REFERENCE}})

    def turns(count, **changed):
        for _ in range(count):
            bench.send("turn", slots=labels(draw, **changed), resamples=int(draw.random() < 0.05))

    turns(1000)
    assert not bench.alerts(ALERT)
    turns(400, unit={"1 kg": 0.5, "2 lb": 0.5})
    (alert,) = bench.alerts(ALERT)
    assert (alert.evidence["cause"], alert.evidence["slot"]) == ("slots", "unit")
    assert "'2 lb'" in alert.summary and bench.report().consistency.slots["unit"].share > 0.9
    bench.restart()
    turns(600)
    assert bench.states(ALERT) == ["firing", "resolved"]


def test_resampling_over_a_tenth_alerts_with_no_config():
    bench = Bench()
    for every, states in (14, []), (7, ["firing"]), (30, ["firing", "resolved"]):
        for number in range(600):
            bench.send("turn", resamples=2 * (number % every == 0))
        assert bench.states(ALERT) == states
        assert bench.report().consistency.resample_rate == approx(1 / every, abs=0.005)


def test_junk_values_are_capped_and_dropping_the_reference_resolves():
    bench = Bench({"defaults": {"consistency": REFERENCE}})
    for number in range(500):
        bench.send("turn", slots={"tone": f"junk{number}", "unit": {"a": 0, "b": 0}})
    assert len(bench.report().consistency.slots["tone"].distribution) <= 12
    bench.restart(None)
    bench.wait(20)
    assert bench.states(ALERT) == ["firing", "resolved"]


@pytest.mark.parametrize("make", [labels, probabilities])
@pytest.mark.parametrize("seed", range(3))
def test_a_fitted_reference_resamples_under_8_percent_of_new_good_samples(make, seed):
    draw = random.Random(seed)
    fitted = calibrate.fit(
        [{name: observe(slot) for name, slot in make(draw).items()} for _ in range(200)], 5
    )
    reference = Reference(json.loads(json.dumps(msgspec.to_builtins(fitted))))

    def output():
        if make is probabilities:
            return make(draw)
        return {name: [make(draw)[name] for _ in range(5)] for name in GOOD}

    assert 0.003 < sum(not reference.check(output()).ok for _ in range(1500)) / 1500 < 0.08


def test_identical_samples_pass_their_own_reference():
    for slot in "yes", {"yes": 1 / 3, "no": 2 / 3}:
        samples = [{"answer": observe(slot)}] * 40
        assert calibrate.validate(samples, calibrate.fit(samples, 5), 5).resample_rate == 0


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)))


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def test_every_form_of_the_same_samples_gives_one_reference(tmp_path):
    draw = random.Random(0)
    rows = [labels(draw) for _ in range(60)]
    cells = [f"{row['tone'].upper()};{row['unit']};note {i}" for i, row in enumerate(rows)]
    turns = [{"type": "turn", "agent": "a", "slots": row} for row in rows]
    files = [
        write(tmp_path / "a.jsonl", map(json.dumps, rows)),
        write(tmp_path / "b.jsonl", map(json.dumps, [*turns, {"type": "call", "agent": "a"}])),
        write(tmp_path / "c.csv", ["Good samples", "tone;unit;note", *reversed(cells)]),
    ]
    results = [run(file) for file in files]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert len({result.stdout for result in results}) == 1
    assert json.loads(results[0].stdout)["slots"][1]["values"] == ["1000 g", "1 l"]
    assert "leaving out 'note'" in results[2].stderr


def test_a_spreadsheets_numbers_are_read_or_asked_about_and_a_stray_is_noted(tmp_path):
    file = write(tmp_path / "a.csv", ["size;tone", "1.200;oops", *["1.200;a", "7;b"] * 20])
    assert "--decimal comma" in run(file).stderr
    result = run(file, "--decimal", "comma")
    assert json.loads(result.stdout)["slots"][0]["values"] == ["1200", "7"]
    assert "'tone' has only once: 'oops'" in result.stderr


def test_validation_passes_good_samples_and_blames_the_slot_of_bad_ones(tmp_path):
    draw, reference = random.Random(1), tmp_path / "reference.json"

    def samples(name, **changed):
        return write(tmp_path / name, (json.dumps(labels(draw, **changed)) for _ in range(300)))

    assert run(samples("fit"), "--out", reference).exit_code == 0
    assert run(samples("good"), "--check", reference).exit_code == 0
    bad = run(samples("bad", unit={"1 l": 1}), "--check", reference)
    assert bad.exit_code == 1 and bad.stdout.startswith("unit:") and "does not fit" in bad.stdout


@pytest.mark.parametrize(
    ("lines", "flags", "code", "words"),
    [
        (['{"a": "x"}'] * 40 + ["{oops", '{"a": {"x": "y"}}'], [], 1, "line 42: rejected: 'a'"),
        (['{"a": "x"}'] * 10, [], 2, "at least 30"),
        (['{"a": "x"}', '{"a": {"x": 0.5, "y": 0.5}}'] * 20, [], 2, "'a' has plain labels"),
        (['{"a": "x"}'] * 40, ["--slot", "b"], 2, "no sample has the slot 'b'"),
        (["a,b", "x,y"], ["--slot", "a", "--slot", "c"], 2, "no column is named 'c'"),
        ([], [], 2, "found no slots"),
        (['{"a": "x"}'] * 40, ["--check", "nowhere.json"], 2, "nowhere.json: No such file"),
    ],
)
def test_bad_samples_name_the_cause(tmp_path, lines, flags, code, words):
    result = run(write(tmp_path / "samples", lines), *flags)
    assert result.exit_code == code and words in result.stderr

import gzip
import json
import random
import time

import msgspec
import pytest
from click.testing import CliRunner

import trimtab
from tests.support.otlp import CAPTURES, as_json, capture
from trimtab.cli import main
from trimtab.core.units import DAY
from trimtab.offline.files import read_files
from trimtab.processors.engine.partition import Partition
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import load_config
from trimtab.wire.export import ExportHeader, Logged
from trimtab.wire.records import TICK_RECORD

START = 1_750_000_000.0
CONFIG = {"defaults": {"floor": 0.7}}


def falling(agent="a"):
    values = [0.9] * 300 + [0.4] * 600
    return [
        {"type": "score", "agent": agent, "ts": START + 2 * i, "trace": f"t{i}", "value": value}
        for i, value in enumerate(values)
    ]


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "floor.yaml").write_text(json.dumps(CONFIG))

    def replay(*arguments, stdin=None, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        arguments = ["replay", *files, *map(str, arguments)]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return replay


def outputs(result, *kinds):
    return [each for each in map(json.loads, result.stdout.splitlines()) if each["type"] in kinds]


def test_a_shuffled_file_gives_the_alerts_of_the_engine_and_ends_with_reports(replay):
    events = falling("b") + falling("a")
    engine = trimtab.Engine(CONFIG)
    fed = [out for event in sorted(events, key=lambda e: e["ts"]) for out in engine.feed(event)]
    random.Random(1).shuffle(events)
    result = replay("--json", "--config", "floor.yaml", events=lines(events))
    assert result.exit_code == 0
    alerts = [(a["agent"], a["name"], a["ts"]) for a in outputs(result, "alert")]
    assert sorted(alerts) == sorted((a.agent, a.name, a.ts) for a in fed)
    assert ("a", "QualityLow") in {alert[:2] for alert in alerts}
    last = [json.loads(line) for line in result.stdout.splitlines()[-2:]]
    assert [(r["type"], r["agent"], r["counts"]["scores"]) for r in last] == [
        ("report", "a", 900),
        ("report", "b", 900),
    ]


def test_standard_input_is_told_as_a_story(replay):
    result = replay("-", "--config", "floor.yaml", stdin=lines(falling("a\x1b[2J")))
    assert "page      QualityLow" in result.stdout
    assert "quality by default: mean 0.400" in result.stdout
    assert "\x1b" not in result.output


def test_each_reject_has_its_line_and_its_neighbours_count(replay):
    table = "ts,agent,score\n"
    table += f"{START},a,0.5\n{START},a,7\n{START * 1000},a,0.5\n{START},a,high\n{START},a,0.7\n"
    result = replay("--json", scores=table)
    assert result.exit_code == 1
    reasons = {reject["line"]: reject["reason"] for reject in outputs(result, "reject")}
    assert sorted(reasons) == [3, 4, 5]
    assert "outside the scale" in reasons[3]
    assert "milliseconds" in reasons[4]
    assert "scores, line 5: rejected: value: 'high' is not a number" in result.stderr
    [report] = outputs(result, "report")
    assert (report["counts"]["scores"], report["counts"]["rejects"]) == (2, 3)


def test_scores_with_no_scale_are_told_of_the_option(replay):
    table = f"ts,agent,score\n{START},a,4\n{START},a,7\n"
    assert replay(scores=table).stderr.count("--scale 1,5") == 1
    scaled = replay("--scale", "1,5", scores=table).stderr
    assert "7 is outside" in scaled and "--scale" not in scaled


def test_a_row_stamped_a_year_ahead_moves_nothing(replay):
    events = [event | {"ts": time.time() - 60} for event in falling()[:30]]
    events[3]["ts"] += 365 * DAY
    result = replay("--json", events=lines(events))
    [reject], [report] = outputs(result, "reject"), outputs(result, "report")
    assert (reject["line"], "ahead" in reject["reason"]) == (4, True)
    assert report["scores"]["quality"]["default"]["n"] == 29


def test_overlapping_exports_count_once(replay):
    result = replay("--json", one=lines(falling()[:600]), two=lines(falling()[300:]))
    [report] = outputs(result, "report")
    assert (report["counts"]["scores"], report["counts"]["duplicates"]) == (900, 300)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["."], "Is a directory"),
        (["-", "--config", "absent.yaml"], "absent.yaml"),
        (["-", "--map", "valeu=x"], "the fields are"),
        (["-", "--scale", "five"], "such as 1,5"),
        (["-", "--timezone", "Mars/Olympus"], "such as Europe/Berlin"),
        (["-", "--encoding", "hex"], "text encoding"),
        (["-", "-"], "read only once"),
        (["-", "--agent", "a", "--set", "agent=b"], "not both"),
        (["-", "--html", "absent/page.html"], "--html"),
    ],
)
def test_it_exits_with_2_when_it_cannot_run(replay, arguments, told):
    result = replay(*arguments, stdin="")
    assert result.exit_code == 2
    assert told in result.stderr


@pytest.mark.parametrize("command", ["replay", "compare", "tune"])
def test_every_command_takes_the_configs_otlp_settings(command, tmp_path):
    (config := tmp_path / "config.yaml").write_text("otlp: {evaluations: {stars: {scale: [1, 5]}}}")
    (logs := tmp_path / "logs.json").write_bytes(
        as_json(capture("pydantic-evals", "01_happy", "logs"))
    )
    arguments = [command, str(logs), str(logs)]
    assert "rejected: value" in CliRunner().invoke(main, arguments).stderr
    assert "rejected" not in CliRunner().invoke(main, [*arguments, "--config", str(config)]).output


def test_otlp_files_of_both_encodings_join(replay, tmp_path):
    (tmp_path / "stars.yaml").write_text("otlp: {evaluations: {stars: {scale: [1, 5]}}}")
    logs = as_json(capture("pydantic-evals", "01_happy", "logs")).decode()
    spans = CAPTURES / "pydantic-evals" / "01_happy.traces.pb.gz"
    result = replay(spans, "--json", "--config", "stars.yaml", logs=logs)
    assert result.exit_code == 0
    [report] = outputs(result, "report")
    assert (report["counts"]["calls"], report["counts"]["tokens_in"]) == (2, 220)
    assert (report["counts"]["scores"], report["counts"]["unjoined"]) == (3, 0)
    assert report["scores"]["stars"]["default"]["mean"] == 0.75


def test_the_page_holds_the_alert_and_its_example_traces(replay, tmp_path):
    result = replay("--json", "--config", "floor.yaml", "--html", "page.html", e=lines(falling()))
    alert = next(each for each in outputs(result, "alert") if each["name"] == "QualityLow")
    page = (tmp_path / "page.html").read_text()
    assert "QualityLow" in page
    assert f'"trace":"{alert["evidence"]["traces"][0]}","steps":[{{' in page


def served_log():
    """What two workers would log and emit, with every event sent to the first partition."""
    config = load_config(CONFIG)
    partitions = [Partition(config, number=n, of=2, env="prod", secret="s") for n in range(2)]
    log = [[], []]

    def append(number, record, arrival):
        log[number].append(Logged.of(number, len(log[number]), arrival, record))
        partitions[number].apply(record, arrival, len(log[number]) - 1)
        while partitions[number].forwards:
            forward = partitions[number].forwards.pop(0)
            append(forward.partition, forward.record, arrival)

    for events in zip(*map(falling, "abcd"), strict=True):
        append(0, json.dumps(events).encode(), events[0]["ts"] + 0.5)
        append(1, TICK_RECORD, events[0]["ts"] + 1)
    append(0, b"\xff", START + 1800)
    for number in range(2):
        append(number, sign(Command(op="accept", agent="a", ts=START + 1800), "s"), START + 1800)
    assert all(partition.agents for partition in partitions)
    entries = [ExportHeader(partitions=2, env="prod"), *log[1], *log[0]]
    return msgspec.json.Encoder().encode_lines(entries), partitions[1].outputs + partitions[
        0
    ].outputs


def test_an_export_gives_the_very_outputs_of_the_service(replay, tmp_path):
    export, served = served_log()
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(export))
    result = replay("log.jsonl.gz", "--json", "--config", "floor.yaml")
    served = [json.loads(msgspec.json.encode(output)) for output in served]
    kinds = ("alert", "action", "command")
    assert outputs(result, *kinds) == [each for each in served if each["type"] in kinds]
    assert len(outputs(result, "alert")) > 4
    assert len(outputs(result, "reject")) == 2
    assert len(read_files([tmp_path / "log.jsonl.gz"]).rows) == 4 * 900


def test_an_export_from_a_newer_release_is_refused(replay):
    result = replay(log='{"type":"export","format":99}\n')
    assert (result.exit_code, "newer" in result.stderr) == (2, True)


@pytest.mark.parametrize(("fall", "pages"), [(0.0, []), (0.15, ["DisturbanceHigh"])])
def test_a_history_is_not_credited_to_actions_that_nobody_applied(replay, tmp_path, fall, pages):
    control = {"setpoint": 0.82, "knobs": {"examples": {"from": 1, "to": 10}}}
    (tmp_path / "control.yaml").write_text(json.dumps({"defaults": {"control": control}}))
    rng = random.Random(0)
    values = [min(rng.gauss(0.8 - fall * (i >= 600), 0.08), 1) for i in range(1200)]
    events = [
        {"type": "score", "agent": "a", "ts": START + 60 * i, "value": value}
        for i, value in enumerate(values)
    ]
    result = replay("--config", "control.yaml", "--json", **{"plain.jsonl": lines(events)})
    alerts = {each["name"] for each in outputs(result, "alert")} - {"Watchdog", "ScoreDrift"}
    assert sorted(alerts) == pages
    assert outputs(result, "action")
    assert outputs(result, "report")[0]["disturbance"] == pytest.approx(0.02 + fall, abs=0.04)

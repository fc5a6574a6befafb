"""Other tools' exports, laid out as their own source or docs give them."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from tests.support.otlp import as_json, pairs, span, spans
from trimtab.cli import main
from trimtab.offline.files import FileError, Layout, read_files
from trimtab.wire.attributes import read_attributes

TIME, TS = "2026-03-01T10:00:00.000Z", 1772359200
JUDGED = [("helpful", 0.9), ("toxicity", 0.1)]


@pytest.fixture
def read(tmp_path):
    def read(content, **layout):
        path = tmp_path / "export"
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_bytes(text.encode(errors="surrogateescape"))
        return read_files([path], Layout(**{"fixed": {"agent": "shop"}} | layout))

    return read


def scores(history):
    assert history.rejects == []
    return [(row.event.metric, row.event.value) for row in history.rows]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows):
    def flat(row):
        result = {f"result.{key}": cell for key, cell in row.get("result", {}).items()}
        return {key: cell for key, cell in row.items() if key != "result"} | result

    table = io.StringIO()
    writer = csv.DictWriter(table, flat(rows[0]))
    writer.writeheader()
    writer.writerows(map(flat, rows))
    return table.getvalue()


def langfuse(name, value, **more):
    row = {"id": "1", "traceId": "t", "timestamp": TIME, "createdAt": "2026-03-02T00:00:00Z"}
    return row | {"name": name, "dataType": "NUMERIC", "value": value, "stringValue": None} | more


def langsmith(name, score, **more):
    return {"run_id": "r", "created_at": TIME, "key": name, "score": score, "value": None} | more


def phoenix(name, value, label="fine"):
    result = {"label": label, "score": value}
    return {
        "span_id": "s",
        "name": name,
        "annotator_kind": "LLM",
        "created_at": TIME,
        "result": result,
    }


@pytest.mark.parametrize("saved", [list, as_lines, as_csv, lambda rows: {"data": rows}])
@pytest.mark.parametrize("tool", [langfuse, langsmith, phoenix])
def test_each_metric_is_its_own_and_the_columns_are_printed(read, tool, saved):
    history = read(saved([tool(*each) for each in JUDGED]))
    assert scores(history) == JUDGED
    assert {row.ts for row in history.rows} == {TS}
    assert f"reading {tool.__name__}'s scores" in history.notes[0].lower()
    assert "metric from" in history.notes[0]


@pytest.mark.parametrize("saved", [list, as_csv])
@pytest.mark.parametrize(
    "labelled",
    [
        lambda word: langfuse("tone", 0, dataType="CATEGORICAL", stringValue=word),
        lambda word: langsmith("tone", None, value=word),
        lambda word: phoenix("tone", None, word),
    ],
    ids=["Langfuse", "LangSmith", "Phoenix"],
)
def test_a_label_is_never_a_zero_nor_dropped_in_silence(read, labelled, saved):
    export = saved([labelled("correct"), labelled("Polite")])
    history = read(export)
    assert [row.event.value for row in history.rows] == [1]
    assert "'Polite' is not a number; --label" in history.rejects[0].reason
    assert scores(read(export, labels={"polite": 0.75})) == [("tone", 1), ("tone", 0.75)]


def test_langfuses_other_types_of_score(read):
    history = read(
        [
            langfuse("a", 0, dataType="CATEGORICAL", stringValue="rude", configId="c"),
            langfuse("b", 0, dataType="BOOLEAN", stringValue="False"),
            langfuse("output", 0, dataType="CORRECTION", stringValue="It ships today."),
        ]
    )
    assert scores(history) == [("a", 0), ("b", 0)]
    assert "left out 1: Langfuse's CORRECTION" in history.notes[1]


def test_a_time_with_quotes_inside_its_cell_is_read(read):
    assert read(as_csv([langfuse("a", 1, timestamp=json.dumps(TIME))])).rows[0].ts == TS


def test_promptfoos_errors_are_no_zeros(read):
    rows = [
        {"testIdx": n, "promptIdx": 0, "score": score, "success": score == 1, "failureReason": why}
        | {"provider": {"id": "small", "label": ""}}
        for n, (score, why) in enumerate([(1, 0), (0.5, 1), (0, 2)])
    ]
    whole = read({"evalId": "e", "results": {"version": 3, "timestamp": TIME, "results": rows}})
    assert scores(whole) == scores(read(as_lines(rows))) == [(None, 1), (None, 0.5)]
    event = whole.rows[1].event
    assert (event.ts, event.case, event.version) == (TS, "1", None)
    assert read_attributes(event.attributes)[0] == {"provider": "small", "prompt": "0"}
    assert "left out 1: promptfoo got an error" in whole.notes[1]


@pytest.mark.parametrize("saved", [dict, lambda run: {"testRunData": run}])
def test_deepeval_gives_each_metric_of_each_case(read, saved):
    metrics = [{"name": name, "score": value, "evaluationModel": "j"} for name, value in JUDGED]
    cases = [{"name": "refund", "metricsData": metrics}]
    history = read(saved({"testCases": cases, "conversationalTestCases": cases}))
    assert scores(history) == JUDGED * 2
    assert {(row.event.case, row.event.judge) for row in history.rows} == {("refund", "j")}


def test_inspects_grades_and_scorers(read):
    samples = [
        {"id": 1, "scores": {"match": {"value": "C"}, "rubric": {"value": {"tone": "P"}}}},
        {"id": 2.0, "scores": {"match": {"value": "I"}}, "completed_at": "2026-03-01T10:01:00Z"},
    ]
    log = {"version": 2, "eval": {"task": "shop", "created": TIME}, "samples": samples}
    assert scores(read(log)) == [("match", 1), ("rubric.tone", 0.5), ("match", 0)]
    assert [row.ts for row in read(log).rows] == [TS, TS, TS + 60]
    assert scores(read(log, labels={"p": 0}))[1] == ("rubric.tone", 0)
    one = read(log, columns={"value": "samples.scores.match.value"})
    assert scores(one) == [(None, 1), (None, 0)]


def test_a_map_reaches_into_arrays(read):
    checks = [{"what": name, "got": {"p": value}, "type": "llm"} for name, value in JUDGED]
    run = {"version": 7, "date": TIME, "runs": [{"who": ["x"], "checks": checks}] * 2}
    columns = {"value": "runs.checks.got.p", "metric": "runs.checks.what", "case": "runs.who.0"}
    history = read(run, columns=columns | {"judge": "runs.judge"})
    assert scores(history) == JUDGED * 2
    assert {(row.ts, row.event.case, row.event.version) for row in history.rows} == {
        (TS, "x", None)
    }
    assert "--map judge: no row has 'runs.judge'" in history.notes[1]
    assert scores(read({"all": dict(JUDGED)}, columns={"value": "all.*"})) == JUDGED
    assert "--map value=PATH" in read(run).rejects[0].reason


@pytest.mark.parametrize("saved", [list, as_csv])
def test_an_unknown_export_is_not_guessed_at(read, saved):
    with pytest.raises(FileError, match="'value' and 'score' could each be"):
        read(saved([{"name": "a", "trace_id": "t", "value": 1, "score": 0.5}]))
    notes = read(saved([{"name": name, "score": value} for name, value in JUDGED])).notes
    assert "value from 'score'" in notes[0]
    assert "--map metric=name" in notes[1]


def test_odd_values_in_ignored_keys_spoil_no_line(read):
    odd = ['"\\ud83d"', '"caf\udce9"', "NaN", "1e999", "9" * 5000, '"a\tb"']
    lines = [f'{{"score": 1, "prompt": {value}}}' for value in odd]
    assert len(scores(read("\n".join(lines)))) == len(odd)
    assert len(scores(read("[\n" + ",\n".join(lines) + "\n]"))) == len(odd)


def test_a_file_of_mixed_signals_says_what_it_left_out(read):
    verdict = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.label": "rude"}
    events = [{"name": "gen_ai.evaluation.result", "attributes": pairs(verdict)}]
    call = span(1, {"gen_ai.operation.name": "chat", "prompt": "HOLE"}, events=events)
    traces = as_json(spans(call, span(2, {}, name="GET /"))).decode().replace("HOLE", "\\ud83d")
    tempo = f'{{"trace": {traces.replace("resourceSpans", "batches")}}}'
    history = read("\n".join(['{"resourceMetrics": [{"sum": NaN}]}', traces, tempo]))
    assert (len(history.rows), history.rejects) == (2, [])
    for told in "left out 1: OTLP metrics", "'rude'; `otlp.evaluations`", "'GET /' 2":
        assert "\n".join(history.notes).count(told) == 1


def test_columns_become_attributes_by_option_by_config_or_by_name(tmp_path):
    (table := tmp_path / "scores.csv").write_text(
        "score,Customer,Lang,attributes.plan\ngood,t3,de,pro\n1.0000001,,\udcff,\n",
        errors="surrogateescape",
    )
    (config := tmp_path / "config.yaml").write_text("files: {attributes: {language: lang, a: b}}")
    options = ["--agent", "shop", "--map", "attributes.tenant=customer", "--label", "good=0.5"]
    ran = CliRunner().invoke(main, ["replay", str(table), "--json", "--config", config, *options])
    report = json.loads(ran.stdout.splitlines()[-1])
    assert (ran.exit_code, report["scores"]["quality"]["default"]["mean"]) == (0, 0.75)
    assert report["counts"]["dropped_attributes"] == 1
    layout = Layout(
        {"attributes.tenant": "Customer"}, {"agent": "a"}, {"language": "Lang"}, {"good": 1}
    )
    first = read_files([table], layout).rows[0].event
    assert read_attributes(first.attributes)[0] == {"tenant": "t3", "language": "de", "plan": "pro"}


@pytest.mark.parametrize(
    ("table", "values", "rejected"),
    [
        ("score,judge\n0.9,rules\n0.8\n0,85\n", [0.9, 0.8], [4]),
        ("score,judge,extra\n1\n0,85,rules\n", [1], [3]),
        ("score,Notes\n0,85\n0,9\n", [], [2, 3]),
        ("score,tokens,extra\n0.5,120\n0,85\n", [0.5, 0], []),
        ("score,tokens,extra\n1,120\n0,85\n", [1, 0], []),
        ("score,answer\n1,Paris\n0,85\n", [1, 0], []),
    ],
)
def test_an_unquoted_decimal_comma_is_not_a_zero_where_last_cells_are_left_off(
    read, table, values, rejected
):
    history = read(table)
    assert [row.event.value for row in history.rows] == values
    assert [reject.line for reject in history.rejects] == rejected
    assert read(table, decimal="point").rejects == []


def test_a_question_called_sum_is_no_summary(read):
    history = read(f"question,ts,score\nsum,{TIME},1\nSum,,1\n")
    assert ([row.line for row in history.rows], [r.line for r in history.rejects]) == ([2], [3])

"""`export --format csv`, and that no command writes over what it reads."""

import csv
import io
import json
import time

import pytest
from click.testing import CliRunner

from trimtab.cli import main
from trimtab.offline.flat import FlatExport
from trimtab.wire.export import Logged


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def rows_of(text):
    rows = csv.DictReader(io.StringIO(text, newline=""))
    return [{name: cell for name, cell in row.items() if cell} for row in rows]


def flattened(*records):
    with FlatExport(None, 0.0) as flat:
        for offset, record in enumerate(records):
            flat.add(Logged.of(0, offset, 1_750_000_000.5, json.dumps(record).encode()))
        return rows_of(b"".join(flat.chunks()).decode()), flat.summary()


def test_each_event_is_one_row_however_it_was_batched_repeated_or_forwarded():
    score = {"type": "score", "agent": "a", "id": "s", "value": -1, "attributes": {"tenant": "t3"}}
    turn = {"type": "turn", "agent": "a", "ts": 1_749_999_999, "latency": 2}
    forward = {"type": "forwarded", "agent": "a", "source": [1, 0, 0], "arrival": 1, "event": turn}
    rows, summary = flattened([score, {"type": "score"}, turn], {"type": "tick"}, score, forward)
    assert rows == [
        {"ts": "2025-06-15T15:06:40.500000Z", "agent": "a", "type": "score", "id": "s"}
        | {"value": "-1.0", "attributes.tenant": "t3"},
        {"ts": "2025-06-15T15:06:39.000000Z", "agent": "a", "type": "turn", "latency": "2.0"},
    ]
    assert summary == "events: 2, repeats left out: 1, unreadable: 1"


def test_a_name_that_a_spreadsheet_would_run_or_round_is_marked_as_text():
    marked = ["=1+1", " @SUM(A1)", "-x", "+44", "\tx", "'q", "007", "1.10", "1e5", "1" * 16]
    plain = ["v2", "42", "-3", "1.5", 'a,"b"\nc', "é"]
    rows, _ = flattened(*({"type": "turn", "agent": name} for name in marked + plain))
    assert [row["agent"] for row in rows] == [f"'{name}" for name in marked] + plain


def test_the_command_the_route_and_the_folder_agree_and_replay_reads_the_rows(serve, tmp_path):
    served, score = serve(), {"type": "score", "agent": "a", "value": 4, "scale": [1, 5]}
    old, call = score | {"ts": time.time() - 8 * 86_400}, {"type": "call", "agent": "a"}
    served.send([score, old, score | {"agent": "b"}, call | {"attributes": {"region": "eu"}}])
    flags = "export", "--agent", "a", "--since", "7d", "--format", "csv"
    text = run(*flags, "--url", served.url).stdout
    assert [row["type"] for row in rows_of(text)] == ["score", "call"]
    assert served.request("/v1/export?agent=a&since=7d&format=csv").body.decode() == text
    assert served.request("/v1/export?since=lately").status == 400
    assert run(*flags, "--data", served.data, "-o", tmp_path / "a.csv").exit_code == 0
    assert (tmp_path / "a.csv").read_text() == text
    assert "events: 2, scores: 1, calls: 1" in run("replay", tmp_path / "a.csv").stdout

    nothing = run("export", "--agent", "c", "--format", "csv", "--url", served.url)
    assert "no events were found" in nothing.stderr
    over = run("export", "--data", served.data, "-o", served.data / "trimtab.db")
    assert (over.exit_code, "is also an input" in over.stderr) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "replay a.csv --html a.csv",
        "replay link.csv --html ./a.csv",
        "replay a.csv --config c.yaml --html c.yaml",
        "calibrate a.csv --out link.csv",
    ],
)
def test_no_command_writes_over_its_input(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.csv": "agent,value\na,0.5\n", "c.yaml": "{}"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("a.csv")
    result = run(*line.split())
    assert (result.exit_code, "is also an input" in result.stderr) == (2, True)
    assert {name: (tmp_path / name).read_text() for name in files} == files


@pytest.mark.parametrize("text", ["", "ts,agent,value\n", '{"type":"export"}\n'])
def test_a_file_with_no_events_says_so(text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    assert "holds no events" in run("replay", tmp_path / "a.txt", "--json").stderr

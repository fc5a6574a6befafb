import gzip
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from trimtab.offline.files import FileError, Layout, read_files

CLEAN = """\
ts,agent,judge,value
2026-03-01T10:00:00Z,support,José,0.85
2026-03-14T16:30:00Z,support,rules,1
"""
EVENTS = [
    {"type": "score", "agent": "support", "ts": 1772359200, "judge": "José", "value": 0.85},
    {"type": "score", "agent": "support", "ts": 1773505800, "judge": "rules", "value": 1},
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="scores.csv", **layout):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files([path], Layout(**layout))

    return read


def events(history):
    assert history.rejects == []
    return [row.event for row in history.rows]


def dated(first, second):
    return CLEAN.replace("2026-03-01T10:00:00Z", first).replace("2026-03-14T16:30:00Z", second)


def column(read, name, *cells, separator=",", **layout):
    rows = "".join(f'a{separator}"{cell}"\n' for cell in cells)
    fixed = {} if name == "value" else {"value": 1}
    return read(f"agent{separator}{name}\n{rows}", fixed=fixed | layout.pop("fixed", {}), **layout)


def test_a_table_gives_events_with_their_lines(read):
    first, second = read(CLEAN).rows
    assert (first.event.judge, first.event.value, first.ts) == ("José", 0.85, 1772359200)
    assert (first.line, second.line) == (2, 3)
    assert first.file.endswith("scores.csv")


SAVED_AS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.85", "0,85"),
    "quoted decimal comma": CLEAN.replace("0.85", '"0,85"'),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in words": CLEAN.replace("ts,agent,judge,value", "Created At , AGENT,Judge ,Score"),
    "title": "Judge scores, March\nAgent,support\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator under the header": CLEAN.replace("\n", ",\n").replace("value,", "value"),
    "header again": CLEAN + "ts,agent,judge,value\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "pass": CLEAN.replace(",1\n", ",PASS\n"),
    "true": CLEAN.replace(",1\n", ",TRUE\n"),
    "percent": CLEAN.replace("0.85", "85%"),
    "exponent": CLEAN.replace("0.85", "8.5E-01"),
    "day first": dated("01/03/2026 10:00", "14/03/2026 16:30"),
    "month first": dated("3/1/26 10:00 AM", "3/14/26 4:30 PM"),
    "dotted": dated("01.03.2026 10:00", "14.03.2026 16:30"),
    "dotted, month first": dated("03.01.2026 10:00", "03.14.2026 16:30"),
    "day first, short year": dated("01/03/26 10:00", "14/03/26 16:30"),
    "month names": dated('"Mar 1, 2026 10:00"', "14-Mar-26 16:30"),
    "javascript": dated("Sun Mar 01 2026 11:00:00 GMT+0100 (CET)", "2026/03/14 11:30 UTC-5"),
    "epoch": dated("1772359200", "1773505800.0"),
    "compact": dated("20260301100000", "20260314T163000Z"),
    "date and time apart": dated("2026-03-01,10:00", "2026-03-14,16:30").replace(
        "ts,", "Date,Time,", 1
    ),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_saved_another_way_gives_the_same_events_and_ids(read, way):
    assert events(read(SAVED_AS[way])) == events(read(CLEAN))


LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", "\ufeff\n" + LINES.replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(EVENTS)),
        ("a.json", json.dumps(EVENTS, indent=2)),
        ("a.json", "\n".join(json.dumps(event, indent=2) for event in EVENTS)),
        ("a.log", LINES),
        ("a.JSONL.GZ", gzip.compress(LINES.encode())),
        ("a.csv.gz", gzip.compress(CLEAN.encode())),
    ],
    ids=range(8),
)
def test_every_format_gives_the_same_events(read, name, content):
    assert events(read(content, name)) == events(read(CLEAN))


def test_items_of_an_indented_array_know_their_lines(read):
    history = read(json.dumps([EVENTS[0], {"type": "score"}, EVENTS[1]], indent=1), "a.json")
    assert [row.line for row in history.rows] == [2, 12]
    assert [(r.line, r.reason) for r in history.rejects] == [(9, "agent: is required")]


def test_bad_lines_are_rejected_and_their_neighbours_count(read):
    good = json.dumps(EVENTS[0]).encode()
    lines = [b"{oops", good, b"7", good.replace(b"0.85", b'"high"'), b'{"agent":"\xe9"}', good]
    history = read(b"\n".join([*lines, b'{"agent":"a","value":1}', b"[" * 100_000]), "a.jsonl")
    assert [row.line for row in history.rows] == [2, 6]
    reasons = {reject.line: reject.reason for reject in history.rejects}
    assert list(reasons) == [1, 3, 4, 5, 7, 8]
    assert reasons[4] == "value: 'high' is not a number"
    assert "--encoding" in reasons[5]
    assert reasons[7].startswith("type: is required")


def test_a_row_with_too_many_cells_is_rejected(read):
    history = read(CLEAN.replace("0.85", "0,85"))
    assert [row.line for row in history.rows] == [3]
    assert "5 cells under a header of 4" in history.rejects[0].reason


def test_an_unquoted_decimal_comma_is_rejected_though_the_last_column_is_empty(read):
    history = read('agent,value,note\na,0,85,\na,"0,85",\na,1,7\na,1,,\na,0.5,7,\n')
    assert [row.event.value for row in history.rows] == [0.85, 1, 1, 0.5]
    [reject] = history.rejects
    assert reject.line == 2
    assert reject.reason.startswith("'0,85' may be one number")


def test_a_summary_row_is_not_a_score(read):
    history = read("question,score\nq1,1\nq2,0\nAverage,0.5\n", fixed={"agent": "a"})
    assert [row.event.value for row in history.rows] == [1, 0]
    assert [reject.line for reject in history.rejects] == [4]


@pytest.mark.parametrize(
    ("content", "name", "told"),
    [
        (dated("01/03/2026", "02/03/2026"), "a.csv", r"line 2: ts: '01/03/2026'.*--dates"),
        (dated("13/03/2026", "03/14/2026"), "a.csv", r"line 2: .*--dates"),
        (dated("26-03-01", "26-03-14"), "a.csv", r"line 2: .*year-first"),
        (dated("46082.5", "46095"), "a.csv", r"line 2: ts: '46082.5'.*--dates excel"),
        (dated("2026-03-01 10:00 CST", ""), "a.csv", r"line 2: .*'CST'.*--timezone"),
        ("agent;value\na;1,234\n", "a.csv", r"line 2: value: '1,234'.*--decimal"),
        ("agent;value\na;1.234\n", "a.csv", r"line 2: value: '1.234'.*--decimal"),
        ("agent,rating\na,1\n", "a.csv", r"--map value=COLUMN.*'rating'"),
        ("agent,value,value\na,1,0\n", "a.csv", r"could each be `value`"),
        ("value\n1\n", "a.csv", r"--agent"),
        ("a,b\n1,2\n", "a.csv", r"no header"),
        (CLEAN.replace("José", '"José'), "a.csv", r"line 2: a quote is opened"),
        (CLEAN.encode("utf-16"), "a.csv", r"--encoding"),
        (json.dumps(EVENTS, indent=1)[:-2], "a.json", r"cut short"),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", r"a\.csv\.gz: Compressed file ended"),
        (dated("26/03/01", "26/03/14"), "a.csv", r"line 2: .*year-first"),
        ('agent\tvalue\tnote\na\t1\t"Hi\na\t0\tok\na\t0\tso "bye\n', "a.tsv", r"line 2: .*line 4"),
    ],
    ids=range(17),
)
def test_what_needs_a_guess_stops_and_names_the_way_out(read, content, name, told):
    with pytest.raises(FileError, match=told):
        read(content, name)


@pytest.mark.parametrize(
    ("cell", "layout", "moment"),
    [
        ("01/02/2026", {"dates": "day-first"}, (2026, 2, 1)),
        ("01/02/2026", {"dates": "month-first"}, (2026, 1, 2)),
        ("26-01-02", {"dates": "year-first"}, (2026, 1, 2)),
        ("46082.5", {"dates": "excel"}, (2026, 3, 1, 12)),
        ("1772359200000", {"dates": "epoch-ms"}, (2026, 3, 1, 10)),
        ("2026-07-01 12:00", {"timezone": ZoneInfo("Europe/Berlin")}, (2026, 7, 1, 10)),
        ("2026-07-01 12:00 CEST", {"timezone": ZoneInfo("Europe/Berlin")}, (2026, 7, 1, 10)),
        ("2026-07-01 12:00Z", {"timezone": ZoneInfo("Europe/Berlin")}, (2026, 7, 1, 12)),
    ],
)
def test_options_settle_dates(read, cell, layout, moment):
    [event] = events(column(read, "ts", cell, **layout))
    assert event.ts == datetime(*moment, tzinfo=UTC).timestamp()


def test_dates_are_never_completed_or_swapped_in_silence(read):
    history = column(read, "ts", "10:30", "13/01/2026", "soon", dates="month-first")
    assert history.rows == []
    assert len(history.rejects) == 3


def test_the_rest_of_a_file_settles_its_numbers(read):
    def values(*cells, **layout):
        return [e.value for e in events(column(read, "value", *cells, separator=";", **layout))]

    assert values("4,333", "2,5") == [4.333, 2.5]
    assert values("4.333", "2.5") == [4.333, 2.5]
    assert values("4.333", "1.234,5") == [4333, 1234.5]
    assert values("4,333", decimal="comma") == [4.333]


def test_columns_are_mapped_joined_and_left_out(read):
    table = "Model,Item,Stars,index,size\nm1,7,4,0,large\n"
    columns = {"agent": "model", "case": "model+item", "value": "Stars", "index": ""}
    [event] = events(read(table, columns=columns, fixed={"scale": (1, 5)}))
    assert (event.agent, event.case, event.value, event.scale) == ("m1", "m1 7", 4, (1, 5))


def test_json_is_mapped_by_path(read):
    line = '{"run": {"app": "a"}, "timestamp": "2026-03-01 10:00", "eval": {"passed": "yes"}}'
    [event] = events(read(line, "a.jsonl", columns={"agent": "run.app", "value": "eval.passed"}))
    assert (event.agent, event.ts, event.value) == ("a", 1772359200, 1)


def test_a_table_may_mix_types(read):
    table = 'type,agent,Tokens In,success,error\nCall,a,"1,200",,Rate limit\noutcome,a,,TRUE,NA\n'
    call, outcome = events(read(table))
    assert (call.tokens_in, call.error, outcome.success) == (1200, "rate_limit", True)


def test_another_encoding_is_named_by_the_user(read):
    assert "--encoding" in read(CLEAN.encode("cp1252")).rejects[0].reason
    assert events(read(CLEAN.encode("utf-16"), encoding="utf-16")) == events(read(CLEAN))


def test_overlapping_exports_share_ids_and_repeated_rows_do_not(read):
    def ids(*days):
        return [e.id for e in events(column(read, "ts", *(f"2026-03-0{day}" for day in days)))]

    earlier, later = ids(1, 2, 2), ids(2, 2, 2, 3)
    assert len(set(earlier)) == 3
    assert len(set(earlier + later)) == 5


def test_undated_files_share_ids_only_when_they_are_the_same(read):
    def ids(*values):
        return {event.id for event in events(column(read, "value", *values))}

    assert ids(1, 0) == ids(1, 0)
    assert not ids(1, 0) & ids(1, 1)


def test_another_tools_id_column_does_not_hide_rows(read):
    table = "id,agent,judge,score\n1,a,x,1\n1,a,y,0\n"
    assert len({event.id for event in events(read(table))}) == 2
    assert {event.id for event in events(read(table, columns={"id": "id"}))} == {"1"}


def test_time_order_keeps_undated_rows_beside_their_neighbours(read):
    history = column(read, "ts", "", "30", "", "10", "20")
    assert [row.line for row in history.in_time_order()] == [5, 6, 2, 3, 4]


def test_a_rows_id_is_the_same_in_every_release(read):
    assert read(CLEAN).rows[0].event.id == "0fa87220ec8e399679b6e8231972ea63"


def test_another_tools_counters_are_not_taken_for_turns(read):
    first, _ = events(read("index,agent,turn,score\n0,a,1,1\n1,a,1,0\n"))
    assert (first.turn, first.index) == (None, None)


def test_a_column_that_means_something_else_can_be_left_out(read):
    table = "agent,type,effort,score\na,algebra,high,1\n"
    assert "--map type= leaves it out" in read(table).rejects[0].reason
    assert "--map effort= leaves" in read(table, columns={"type": ""}).rejects[0].reason
    assert len(events(read(table, columns={"type": "", "effort": ""}))) == 1


def test_names_that_look_alike_are_pointed_out(read):
    history = read("agent,score\nsupport,1\nSupport.,1\n")
    assert "'support' and 'Support.' count as two agents" in history.notes


def test_quoted_text_may_span_lines_and_a_quote_within_one_line_is_harmless(read):
    table = 'agent,note,value\na,"one\n""two""\n",1\na,"Hi" he said,0\n'
    assert [(row.line, row.event.value) for row in read(table).rows] == [(2, 1), (5, 0)]


def test_another_tools_id_key_does_not_hide_json_rows(read):
    lines = '{"id": 1, "score": 1}\n{"id": 1, "score": 0}\n'
    assert len({event.id for event in events(read(lines, "a.jsonl", fixed={"agent": "a"}))}) == 2


def test_numbers_that_are_not_epoch_seconds_name_the_option(read):
    assert "--dates epoch-ms" in column(read, "ts", "1772359200000").rejects[0].reason
    assert "line 2 is dated before 2000" in read("agent,score,time\na,1,1.5\n").notes[-1]
    assert not any("2000" in note for note in read(CLEAN).notes)

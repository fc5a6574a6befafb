import json

from trimtab.offline.files import read_files


def test_an_oversized_event_is_rejected_but_another_tools_row_only_loses_its_prose(tmp_path):
    row = {"agent": "a", "value": 1, "prompt": "x" * 70_000}
    (tmp_path / "events.jsonl").write_text(json.dumps(row | {"type": "score"}))
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    history = read_files([tmp_path / "events.jsonl", tmp_path / "rows.jsonl"])
    (reject,) = history.rejects
    assert (reject.line, len(history.rows)) == (1, 1)
    assert "the limit is 65536" in reject.reason

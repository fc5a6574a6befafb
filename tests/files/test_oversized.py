import json

from trimtab.offline.files import read_files


def test_an_oversized_event_in_a_file_is_rejected_as_the_service_would(tmp_path):
    event = {"type": "score", "agent": "a", "value": 1}
    lines = event, event | {"prompt": "x" * 70_000}
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, lines)))
    history = read_files([tmp_path / "events.jsonl"])
    (reject,) = history.rejects
    assert (reject.line, len(history.rows)) == (2, 1)
    assert "the limit is 65536" in reject.reason

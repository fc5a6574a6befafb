import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

import trimtab
from trimtab.wire.schemas import schema_files

SCHEMAS = Path(__file__).parents[2] / "schemas"


def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_files_are_current():
    written = {path.name: json.loads(path.read_text()) for path in SCHEMAS.glob("*.json")}
    current = {name: json.loads(text) for name, text in schema_files().items()}
    assert written == current, "run: python -m trimtab.wire.schemas schemas"


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "score", "value": 4, "scale": [1, 5], "unknown": 1, "judge": None},
        {"type": "score", "value": "4"},
        {"type": "score"},
        {"type": "turn", "ts": "2026-03-01T10:00:00Z", "effort": 0.5},
        {"type": "turn", "effort": 1.5},
        {"type": "tool", "tool": "x" * 300},
        {"type": "gate", "gate": "scope", "verdict": "maybe"},
        {"type": "tick", "agent": None},
        {"value": 1},
    ],
)
def test_the_schema_and_the_engine_agree_on_an_event(fields):
    event = {"agent": "a"} | fields
    engine = trimtab.Engine()
    engine.feed(event)
    assert validator("event").is_valid(event) == any(r.counts.events for r in engine.reports())


def test_what_the_engine_emits_fits_the_schemas():
    control = {"setpoint": 0.9, "knobs": {"examples": {"from": 1, "to": 10}}}
    group = {"members": ["x", "y"]}
    engine = trimtab.Engine({"defaults": {"floor": 0.7, "control": control, "group": group}})
    events = [{"type": "score", "ts": 1e9 + 5 * i, "value": 0.3 + i % 3 / 10} for i in range(200)]
    events += [{"type": "vote", "round": "r", "member": m, "answer": 1} for m in "xy"] + [{}]
    outputs = [output for event in events for output in engine.feed({"agent": "a"} | event)]
    emitted = json.loads(msgspec.json.encode(outputs))
    assert {output["type"] for output in emitted} == {"action", "alert", "decision", "reject"}
    for output in emitted:
        validator("output").validate(output)
    validator("report").validate(json.loads(msgspec.json.encode(engine.reports()[0])))

import shutil
import subprocess
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import missing
from trimtab import Engine
from trimtab.streams.service import metrics
from trimtab.streams.service.metrics import HELP, Scrape

NAME = 'a "b"\\\n客服'
KNOBS = {"n": {"from": 1, "to": 9}, "model": {"values": ["small", "large"]}}
SETTINGS = {"floor": 0.9, "control": {"setpoint": 0.9, "knobs": KNOBS}}
SETTINGS |= {"group": {"members": ["x", "y"]}}


def work(agent, rounds):
    for n in range(rounds):
        for event in (
            {"type": "turn", "latency": 2, "slots": {"tone": "calm"}, "resamples": n % 2},
            {"type": "call", "tokens_in": 100, "feedback_tokens": 10, "cost": 0.1},
            {"type": "tool", "tool": "search", "size": 5},
            {"type": "score", "value": 0.5, "judge": "j"},
            {"type": "gate", "gate": "pii", "verdict": "pass"},
            {"type": "memory", "op": "admit", "item": str(n)},
            {"type": "vote", "round": str(n), "member": "x", "answer": "yes"},
            {"type": "vote", "round": str(n), "member": "y", "answer": "no"},
        ):
            yield event | {"agent": agent, "trace": str(n)}


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def test_a_scrape_follows_the_conventions_and_gives_the_reports_figures(serve):
    if not shutil.which("promtool"):
        missing("promtool is needed: `apt install prometheus`")
    service = serve(config={"agents": {NAME: SETTINGS}})
    service.post("/v1/commands", {"op": "set", "agent": NAME, "effort": 0.5})  # so it holds still
    service.post("/v1/events", [*work(NAME, 200), {"type": "nonsense"}])
    report = service.report(NAME, 1600)
    text = service.request("/metrics").body
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert lint.returncode == 0, lint.stderr
    found = samples(text.decode())
    assert len({(each.name, *sorted(each.labels.items())) for each in found}) == len(found)
    assert {each.labels["agent"] for each in found if "agent" in each.labels} == {NAME}
    values = {each.name.removeprefix("trimtab_"): each.value for each in found}
    expected = {
        "ready": 1,
        "rejects_total": 1,
        "lag_records": 0,
        "agent_events_total": 1600,
        "score_mean": 0.5,
        "effort": 0.5,
        "knob": 5,
        "entropy": report["entropy"],
        "weight_variance": report["group"]["weight_variance"],
        "resample_ratio": report["consistency"]["resample_rate"],
        "injection_feedback_ratio": report["feedback"]["injection"]["feedback_share"],
    }
    assert {name: values[name] for name in expected} == expected
    assert {"gate_verdicts_total", "checkpoint_age_seconds", "alerts_firing"} <= values.keys()


def test_junk_names_are_capped_and_displace_no_real_agent(monkeypatch):
    monkeypatch.setattr(metrics, "SERIES_IN_ALL", 1000)
    monkeypatch.setattr(metrics, "SERIES_PER_AGENT", 100)
    engine = Engine()
    for n in range(500):
        engine.feed({"type": "score", "agent": f"junk{n}", "value": 1, "ts": 1e9})
        engine.feed({"type": "score", "agent": "real", "value": 1, "ts": 1e9, "judge": str(n)})
        engine.feed({"type": "gate", "agent": "real", "gate": str(n), "verdict": "pass"})
    found = samples(generate_latest(Scrape([], [(r, None) for r in engine.reports()])).decode())
    agents = [each.labels["agent"] for each in found if "agent" in each.labels]
    assert (len(agents), agents.count("real")) == (1000, 100)
    assert next(each.value for each in found if each.name == "trimtab_series_omitted") > 5000


def test_every_metric_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    assert [name for name in HELP if f"`{name}`" not in page] == []

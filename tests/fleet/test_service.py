import json
import time

from click.testing import CliRunner

from trimtab.cli import main

HOSTILE = "[red]\x1b]0;x\x07"


def test_sources_are_listed_against_their_baselines_with_a_shared_cause_first(serve):
    service = serve(patch="import trimtab.processors.engine.agent as a; a.BUSY_TICK = 1.0")

    def status(*flags):
        return (
            CliRunner().invoke(main, ["status", "--sources", "--url", service.url, *flags]).output
        )

    assert "No event has named a model" in status()
    now = time.time()
    for agent, model in zip("abcde", ["birch"] * 3 + [HOSTILE] * 2, strict=True):
        call = {"type": "call", "agent": agent, "model": model, "latency": 2}
        error = {"error": "retryable"} if model == "birch" else {}
        service.send([call | {"ts": now - 4000 - 100 * n} for n in reversed(range(100))])
        service.send([call, call | error] * 20)
    service.wait_for(lambda: len(service.firing("SharedCause")) == 3 and service.report("e", 140))

    birch, other = service.get("/v1/sources")
    assert (birch["name"], birch["agents"], birch["affected"]) == ("birch", [*"abc"], [*"abc"])
    assert birch["figures"]["failures"] == {"n": 120, "current": 0.5, "baseline": 0}
    assert (other["agents"], other["affected"]) == ([*"de"], [])
    shown = status()
    row = "model birch shared cause in 3 a, b, c - 50.0% (0.0%) 2 s (2 s)"
    assert shown.splitlines()[1].split() == row.split()
    assert r"model [red]\x1b]0;x\x07" in shown
    assert json.loads(status("--json", "d")) == [other]

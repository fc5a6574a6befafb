import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from click.testing import CliRunner

from tests.support.processes import trimtab
from tests.support.service import Served
from trimtab.cli import main

HOSTILE = "[red]x\x1b]0;title\x07\u202e"
CONTROL = {"setpoint": 0.9, "knobs": {"examples": {"from": 1, "to": 9}}}
CONFIG = {"agents": {"support": {"floor": 0.6, "control": CONTROL}}}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("cli"), config=CONFIG) as served:
        served.start()
        for agent, value in ("support", 0.3), ("calm", 0.2), (HOSTILE, 0.9):
            served.send([{"type": "score", "agent": agent, "value": value, "trace": "t"}] * 60)
        served.wait_for(lambda: served.firing("QualityLow") and served.report(HOSTILE, 60))
        yield served


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], color=True)


def test_status_puts_the_worst_first_and_keeps_names_harmless(service):
    shown = run("status", "--url", service.url).output
    assert [line.split()[0] for line in shown.splitlines()[1:3]] == ["support", "calm"]
    assert service.firing("QualityLow")[0]["summary"] in shown
    assert r"[red]x\x1b]0;title\x07\u202e" in shown
    assert "\x07" not in shown
    assert len(json.loads(run("status", "--json", "--url", service.url).output)["agents"]) == 3


def test_status_of_one_agent_shows_its_judges_and_knobs(service):
    shown = run("status", "support", "--url", service.url).output
    assert "default" in shown
    assert "examples=" in shown
    assert "Examples, for `trimtab trace`: t\n" in shown
    assert "no agent is called 'suport'" in run("status", "suport", "--url", service.url).output


def test_a_service_that_is_not_there_is_named(nobody):
    result = run("status", "--url", nobody)
    assert result.exit_code == 1
    assert "is `trimtab serve` running there?" in result.output


def test_a_command_reaches_tail_and_an_agent_that_is_waiting(service, spawn):
    words = spawn(trimtab("tail", "--url", service.url))
    data = spawn(trimtab("tail", "support", "--json", "--type", "command", "--url", service.url))
    for tail in words, data:
        tail.wait_for_output("Following")
    service.post("/v1/events", {"type": "score", "agent": HOSTILE, "value": 9})
    service.post("/v1/commands", {"op": "pause", "agent": "support"})
    with ThreadPoolExecutor() as pool:
        seq = service.action("support")["seq"]
        waiting = pool.submit(service.get, f"/v1/control/support?after={seq}")
        command = {"op": "set", "agent": "support", "knobs": {"examples": 4}, "by": "ada"}
        audit = service.post("/v1/commands", command)
        assert waiting.result()["knobs"] == {"examples": 4}
    for text in "value: 9 is outside", "examples=4", "set by ada":
        words.wait_for_output(text)
    assert "\x1b" not in words.output()
    data.wait_for_output(audit["id"])
    assert [json.loads(line)["type"] for line in data.output().splitlines()[1:]] == ["command"] * 2


def check(tmp_path, agents, *flags):
    (file := tmp_path / "config.yaml").write_text(yaml.safe_dump({"agents": agents}))
    return run("check", file, *flags)


def test_check_counts_the_agents_in_the_words_that_scripts_rely_on(tmp_path):
    assert "is valid. Agents: 1; steered: 0." in check(tmp_path, {"a": {}}).output


def test_check_names_a_fault_with_its_line(tmp_path):
    result = check(tmp_path, {"a": {"flor": 0.5}})
    assert result.exit_code == 1
    assert "line 3: agents.a.flor" in result.output


@pytest.mark.parametrize(
    ("settings", "anchors", "judges"),
    [
        ({"judges": {"a": {}, "b": {}}}, False, False),
        ({"control": CONTROL | {"shadow": True}}, False, False),
        ({"members": {"m": {"control": CONTROL}}}, True, False),
        ({"control": CONTROL, "judges": {"a": {}, "b": {}}}, True, True),
        ({"control": CONTROL, "judges": {"a": {}, "b": {"steer": False}}}, True, False),
        ({"control": CONTROL, "judges": {"a": {}, "b": {"steer": True}}}, True, False),
    ],
)
def test_check_warns_of_unwise_steering(tmp_path, settings, anchors, judges):
    result = check(tmp_path, {"support": settings})
    assert result.exit_code == 0
    assert ("anchors" in result.output, "several judges" in result.output) == (anchors, judges)


def test_check_compares_a_config_with_what_the_service_has_seen(tmp_path, service):
    agents = {"calm": {"control": CONTROL}, "suport": {}}
    service.send([{"type": "score", "agent": "calm", "value": 1, "judge": "second"}])
    service.report("calm", 61)
    shown = check(tmp_path, agents, "--live", "--url", service.url).output
    assert "calm: it is steered and has sent no anchors" in shown
    assert "several judges could steer `quality` (default, second)" in shown
    assert "suport: no such agent has sent events; is it `support`?" in shown

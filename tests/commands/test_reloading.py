"""A reload does what a restart would, at one place in the log."""

import asyncio
import json
import random
import signal
from types import SimpleNamespace

import msgspec
import yaml
from click.testing import CliRunner

from tests.support.engine import SECRET, Bench
from tests.support.steering import Rig, steered
from trimtab.cli import main
from trimtab.core.clock import CLOCK
from trimtab.processors.engine.partition import UNSIGNED
from trimtab.streams.service import reloading
from trimtab.streams.service.tickets import Tickets
from trimtab.wire.commands import Command, sign
from trimtab.wire.config.loader import ConfigFile
from trimtab.wire.outputs import Audit

TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}


def record(bench, config, read_at=None):
    file = ConfigFile("new.yaml", yaml.safe_dump(config).encode(), read_at or bench.now)
    return sign(Command(op="reload", agent="trimtab", id="r", ts=bench.now), SECRET, file.pack())


def test_a_reload_gives_the_outputs_of_a_restart_and_outlives_one():
    new = steered({"knobs": {"depth": {"from": 1, "to": 8}}}, floor=0.95, labels={"team": "x"})

    def outputs(switch):
        rig = Rig(level=0.65)
        rig.run(40)
        switch(rig)
        rig.partition.agents["a"].wake_at(rig.now)
        rig.run(20)
        rig.restart()
        rig.run(20)
        assert (rig.action.knobs.keys(), rig.states("QualityLow")) == ({"depth"}, ["firing"])
        own = [each for each in rig.outputs if each.agent == "a"]
        return msgspec.json.encode([own, rig.report()])

    assert outputs(lambda rig: rig.append(record(rig, new))) == outputs(lambda r: r.restart(new))


def test_a_large_config_fits_and_the_result_names_what_changed():
    bench, rng = Bench(), random.Random(0)
    agents = {
        f"a{n}": {"trace_url": f"http://{rng.randbytes(200).hex()}/{{trace}}"} for n in range(300)
    }
    assert len(logged := record(bench, {"agents": agents})) > 65_536
    assert bench.append(logged)[-1].result.endswith(
        "agents.a100, agents.a101, agents.a102 and 294 more"
    )


def test_a_config_that_was_swapped_or_read_earlier_does_not_come_into_force():
    bench = Bench()
    first, second = (json.loads(record(bench, {"defaults": {"floor": f}})) for f in (0.1, 0.2))
    assert (
        bench.append(json.dumps(first | {"config": second["config"]}).encode())[-1].reason
        == UNSIGNED
    )
    bench.append(json.dumps(second).encode())
    assert "read later" in bench.append(record(bench, {}, bench.now - 1))[-1].result
    assert bench.partition.config.defaults.floor == 0.2


def test_a_worker_whose_file_is_not_the_one_in_force_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "DISAGREEMENT", 0.0)
    (path := tmp_path / "config.yaml").write_text("{}")
    file, elsewhere = ConfigFile.read(path), Bench({"defaults": {"floor": 0.5}})
    elsewhere.now = CLOCK.now()
    elsewhere.score(0.9)
    runtime, reports = SimpleNamespace(partitions={}), {"a": elsewhere.report()}
    alerts = []
    tickets = Tickets(file.load().defaults, {"worker": "w"}, alerts.append)

    async def problems():
        reloader = reloading.Reloader(runtime, reports, SECRET, file.load(), file)
        await reloader._compare()
        assert f"in force is {reports['a'].config} in partitions [0]" in reloader.problem
        tickets.review_config(reloader.config.defaults, reloader.problem)
        assert [(each.name, each.severity, each.summary) for each in alerts] == [
            ("ConfigsDiffer", "ticket", reloader.problem)
        ]
        path.write_text("defaults: {floor: 0.50}  # the same")
        await reloader._compare()
        assert (reloader.problem, reloader.config.defaults.floor) == (None, 0.5)
        tickets.review_config(reloader.config.defaults, reloader.problem)
        assert [each.state for each in alerts] == ["firing", "resolved"]

    asyncio.run(problems())


def scores(agents, count):
    return [{"type": "score", "agent": agent, "value": 0.5} for agent in agents] * count


def replayed(served, tmp_path, *flags):
    """The alerts that an export gives, starting from no config."""
    (log := tmp_path / "log.jsonl").write_bytes(served.request("/v1/export").body)
    lines = CliRunner().invoke(main, ["replay", str(log), "--json", *flags]).stdout.splitlines()
    return {each["id"] for each in map(json.loads, lines) if each.get("name") == "QualityLow"}


def test_the_embedded_service_reloads_by_command_by_signal_and_by_restart(serve, tmp_path):
    served = serve()
    served.send(scores("a", 40))
    served.config.write_text("defaults:\n  floor: 0.6\n  windw: 5m\n")
    refused = served.cli("reload")
    assert (refused.returncode, "line 3: defaults.windw" in refused.stderr) == (1, True)
    served.child.process.send_signal(signal.SIGHUP)
    served.child.wait_for_output("the config was not reloaded")
    assert served.get("/v1/commands") == []

    served.config.write_text("defaults:\n  floor: 0.6\n  judges: {j: {scale: [1, 5]}}\n")
    assert "it changes defaults.floor, defaults.judges.j" in served.cli("reload").stdout
    served.send([{"type": "score", "agent": "b", "judge": "j", "value": 4}])
    (alert,) = served.wait_for(lambda: served.firing("QualityLow"))
    assert replayed(served, tmp_path) == {alert["id"]}
    assert replayed(served, tmp_path, "--keep-config") == set()

    served.config.write_text("defaults: {floor: 0.4}")
    served.child.process.send_signal(signal.SIGHUP)
    served.wait_for(lambda: served.report("a")["floor"] == 0.4)
    assert served.child.stop() == 0
    served.config.write_text("defaults: {floor: 0.3}")
    served.start().wait_for(lambda: served.report("a")["floor"] == 0.3)
    audits = msgspec.convert(served.get("/v1/commands"), list[Audit])
    assert [audit.command.by for audit in audits][1:] == ["SIGHUP", "a restart"]


def test_one_worker_s_reload_switches_them_all_and_a_move_keeps_it(
    serve, kafka, kafka_env, tmp_path
):
    agents = "abcdef"
    options = {"kafka": kafka, "env": kafka_env, "variables": TOKEN}
    first, second = (serve("--partitions", 2, ready=False, **options) for _ in range(2))
    for worker in first, second:
        worker.wait_for(lambda w=worker: b"\ntrimtab_partitions 1" in w.request("/metrics").body)
        worker.wait_for(lambda w=worker: w.request("/readyz").status == 200)
    first.send(scores(agents, 40))
    first.config.write_text("defaults: {floor: 0.6}")
    assert first.post("/v1/reload", {"by": "ana"})["result"].endswith("it changes defaults.floor")
    second.wait_for(lambda: len(second.firing("QualityLow")) == len(agents))
    assert replayed(second, tmp_path) == {alert["id"] for alert in second.firing("QualityLow")}
    second.child.wait_for_output("This worker's file is config")

    assert first.child.stop() == 0
    second.wait_for(lambda: b"\ntrimtab_partitions 2" in second.request("/metrics").body)
    second.send(scores(agents, 1))
    assert {second.report(agent, 41)["floor"] for agent in agents} == {0.6}

import json
import re
import time
import urllib.request

from click.testing import CliRunner

from tests.support.kafka import publish, read_topic
from tests.support.processes import wait_until
from trimtab.cli import main
from trimtab.processors.engine.partition import UNSIGNED
from trimtab.wire.commands import Command, sign
from trimtab.wire.topics import Topics

TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}
AGENTS = list("abcdef")


def scraped(worker):
    metrics = worker.request("/metrics").body.decode()
    return sorted(re.findall(r'trimtab_agent_events_total\{agent="(\w+)"', metrics))


def test_any_worker_answers_for_every_agent_and_a_move_pages_nobody(
    serve, kafka, kafka_env, alertmanager
):
    def start():
        flags = "--partitions", 2, "--alertmanager", alertmanager.url
        config = {"defaults": {"floor": 0.6}}
        return serve(*flags, config=config, kafka=kafka, env=kafka_env, variables=TOKEN)

    def send_to(worker, value, count):
        worker.send([{"type": "score", "agent": agent, "value": value} for agent in AGENTS] * count)

    first = start()
    send_to(first, 0.2, 30)
    wait_until(lambda: len(alertmanager.pages("QualityLow")) == len(AGENTS))

    second = start()
    wait_until(lambda: (own := scraped(second)) and sorted(own + scraped(first)) == AGENTS)
    for worker in first, second:
        assert [worker.report(agent, 30)["counts"]["scores"] for agent in AGENTS] == [30] * 6
        assert len(worker.firing("QualityLow")) == len(AGENTS)
        assert len(worker.firing("Watchdog")) == 2
    theirs = scraped(first)[0]
    assert second.post("/v1/commands", {"op": "pause", "agent": theirs})["agent"] == theirs

    assert first.child.stop() == 0
    second.wait_for(lambda: scraped(second) == AGENTS)
    send_to(second, 1, 300)
    wait_until(lambda: len(alertmanager.pages("QualityLow", "resolved")) == len(AGENTS))
    assert len(alertmanager.pages("QualityLow")) == len(AGENTS)

    through_worker = second.cli("export").stdout
    assert second.child.stop() == 0
    direct = CliRunner().invoke(main, ["export", "--kafka", kafka, "--env", kafka_env]).stdout
    assert json.loads(direct.splitlines()[0])["partitions"] == 2
    assert through_worker.count('\\"score\\"') == 330 * len(AGENTS)
    assert set(through_worker.splitlines()) <= set(direct.splitlines())


def test_reports_wait_for_a_reader_who_gets_them_fresh_from_any_worker(serve, kafka, kafka_env):
    only_for_readers = (
        "import trimtab.streams.kafka.reporting as r, trimtab.streams.service.runtime as s\n"
        "r.UNREAD_PER_SECOND, s.REPORT_ANYWAY = 1e-9, 1e6"
    )
    config = {"defaults": {"group": {"members": ["x", "y"]}}}
    options = {"config": config, "kafka": kafka, "env": kafka_env, "patch": only_for_readers}
    first, second = (serve("--partitions", 2, ready=False, **options) for _ in range(2))
    for worker in first, second:
        worker.wait_for(lambda w=worker: b"\ntrimtab_partitions 1.0" in w.request("/metrics").body)
        worker.wait_for(lambda w=worker: w.request("/readyz").status == 200)

    def published(kind):
        values = (json.loads(r.value) for r in read_topic(kafka, Topics(kafka_env).reports))
        return [value for value in values if value["type"] == kind]

    def vote(name):
        ballot = {"type": "vote", "round": name, "answer": "yes"}
        first.send(ballot | {"agent": agent, "member": m} for agent in AGENTS for m in "xy")

    vote("one")
    wait_until(lambda: {report["agent"] for report in published("report")} == set(AGENTS))
    with urllib.request.urlopen(f"{first.url}/v1/tail?type=decision", timeout=90) as tail:
        vote("two")
        decisions = (json.loads(line) for line in tail if b'"two"' in line)
        assert sorted(next(decisions)["agent"] for _ in AGENTS) == AGENTS

    fresh = re.compile(rb'trimtab_agent_events_total\{agent="\w"} 4.0')
    own = len(scraped(second))
    assert 0 < own < len(AGENTS)
    second.wait_for(lambda: len(fresh.findall(second.request("/metrics").body)) == own)
    assert {report["counts"]["events"] for report in published("report")} == {2}
    first.wait_for(lambda: [r["counts"]["events"] for r in first.get("/v1/agents")] == [4] * 6)
    assert len(published("decision")) == 2 * len(AGENTS)


def test_a_replay_obeys_only_the_commands_that_the_worker_did(serve, kafka, kafka_env, tmp_path):
    worker = serve("--partitions", 1, kafka=kafka, env=kafka_env, variables=TOKEN)
    forged = sign(Command(op="pause", agent="a", id="forged", ts=time.time()), "a guess")
    publish(kafka, Topics(kafka_env).events, [forged])
    worker.post("/v1/commands", {"op": "pause", "agent": "a", "id": "genuine"})
    served = worker.get("/v1/commands")
    assert worker.child.stop() == 0

    export = str(tmp_path / "log.jsonl")
    CliRunner().invoke(main, ["export", "--kafka", kafka, "--env", kafka_env, "-o", export])
    lines = CliRunner().invoke(main, ["replay", export, "--json"]).stdout.splitlines()
    outputs = list(map(json.loads, lines))
    assert [each for each in outputs if each["type"] == "command"] == served
    assert [each["id"] for each in served] == ["genuine"]
    assert [each["reason"] for each in outputs if each["type"] == "reject"] == [UNSIGNED]


def test_without_an_operator_token_a_worker_takes_no_commands(serve, kafka, kafka_env):
    worker = serve("--partitions", 1, kafka=kafka, env=kafka_env, ready=False)
    reply = worker.wait_for(lambda: worker.request("/v1/commands", {"op": "pause", "agent": "a"}))
    assert reply.status == 403
    assert "TRIMTAB_OPERATOR_TOKEN" in reply.json()["error"]


def test_with_no_broker_a_worker_is_alive_and_refuses_events(serve, nobody):
    worker = serve(kafka=nobody.replace("http://", "user:broker-secret@"), ready=False)
    worker.wait_for(lambda: worker.request("/healthz").status == 200)
    assert worker.request("/readyz").status == 503
    assert worker.request("/v1/events", {"type": "turn", "agent": "a"}).status == 503
    assert "not ready" in worker.cli("status").stderr
    assert worker.child.stop() == 0
    assert "broker-secret" not in worker.child.output()

"""Tallies and verdicts between partitions: restarts, repeats, replay and forgery."""

import json

import msgspec
import pytest

from tests.fleet.cluster import CROSSED, Cluster
from tests.support.engine import HOUR, Bench
from trimtab.offline.files import Layout
from trimtab.offline.replay import Onlooker, Replay
from trimtab.processors.engine.forwarding import MISSIGNED
from trimtab.wire.config.loader import Config
from trimtab.wire.export import ExportHeader
from trimtab.wire.records import TICK_RECORD

AGENTS = {agent: (model, None) for agent, (model, _) in CROSSED.items()}
TOLD = dict.fromkeys(["a0", "a1", "a2", "a3"], "model=birch")


def outage(agent, model, judge):
    return {"failing": 0.7} if model == "birch" else {}


def story(cluster, between=lambda: None, turns=1):
    for step in range(16):
        cluster.run(30, 3, *([outage] if step >= 12 else []), turns=turns)
        between()
    return cluster


def notes(cluster):
    return [each for log in cluster.logs for each in log if '"note"' in each.text]


@pytest.fixture(scope="module")
def served():
    cluster = story(Cluster(AGENTS, partitions=3))
    assert len(set(map(cluster.home, TOLD))) > 1
    assert cluster.named() == TOLD
    return cluster


def test_restarts_and_repeated_notes_change_no_output(served):
    disturbed = Cluster(AGENTS, partitions=3, copies=2)
    assert story(disturbed, disturbed.restart).outputs == served.outputs


def test_notes_grow_with_ticks_and_not_with_events():
    busy = story(Cluster(AGENTS, partitions=3), turns=10)
    ticks = 16 * 30 / 15
    assert 0 < len(notes(busy)) <= len(AGENTS) * ticks / 2


def test_a_note_is_a_tick_to_a_release_that_knows_none(served):
    assert {json.loads(each.text)["type"] for each in notes(served)} == {"tick"}


def test_a_false_verdict_is_refused_and_its_export_replays_the_same(tmp_path):
    cluster = story(Cluster(AGENTS, partitions=3))
    true = next(each for each in notes(cluster) if '"verdict"' in each.text)
    false = json.loads(true.text)
    false["note"]["source"][1] = 10**9
    false["note"]["body"]["findings"] = []
    cluster.append(true.partition, json.dumps(false).encode())
    assert (cluster.outputs[-1].reason, cluster.named()) == (MISSIGNED, TOLD)
    cluster.logs[true.partition][-1].refused = True
    assert not cluster.run(HOUR, 30).named()

    lines = [ExportHeader(partitions=3), *cluster.logs[2], *cluster.logs[1], *cluster.logs[0]]
    (tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))
    replayed = []

    class Collector(Onlooker):
        def applied(self, logged, outputs, replay):
            replayed.extend(outputs)

    def alerts(outputs):
        return sorted(msgspec.json.encode(each) for each in outputs if hasattr(each, "labels"))

    Replay(Config(), Collector()).run([str(tmp_path / "log.jsonl")], Layout())
    assert alerts(replayed) == alerts(cluster.outputs)


def test_a_verdict_that_is_no_longer_repeated_ends():
    cluster = story(Cluster(AGENTS, partitions=3))
    away = next(agent for agent in TOLD if cluster.home(agent))
    cut_off = cluster.partitions[cluster.home(away)]
    for step in range(550):
        cut_off.apply(TICK_RECORD, cluster.now + 4 * step, cut_off.state.offset + 1)
    assert away not in cluster.named()


def test_a_forgotten_agent_leaves_the_board():
    cluster = story(Cluster(AGENTS, partitions=3))
    cluster.command("forget", "a1")
    cluster.agents = {agent: AGENTS[agent] for agent in AGENTS if agent != "a1"}
    cluster.run(10, 2, outage)
    assert cluster.firing()["a0"].evidence["affected_count"] == 3


def test_a_lone_agent_keeps_no_board_and_its_sources_are_bounded():
    bench = Bench({"defaults": {"limits": {"names": 2}}})
    for model in "xyz":
        bench.send("call", model=model, latency=2)
    bench.wait(60)
    bench.restart()
    assert "fleet" not in bench.stored
    assert {use.model for use in bench.report().sources} == {"x", "y"}
    assert bench.report().counts.overflow == 1

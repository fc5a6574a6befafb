"""`forget` leaves nothing of an agent but its commands and what the log retains."""

import json
from contextlib import closing

import trimtab
from tests.support.engine import Bench
from tests.support.kafka import read_topic
from trimtab.streams.embedded.past import revive
from trimtab.streams.embedded.store import Reader
from trimtab.wire.outputs import Audit
from trimtab.wire.topics import Topics

TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}


def test_nothing_stays_in_the_state_and_a_new_event_starts_afresh():
    bench = Bench({"agents": {"a": {"floor": 0.6}}})
    for n in range(300):
        bench.score(0.2, id=str(n), after=1)
    bench.restart()
    assert not bench.command("forget", member="m")[-1].applied
    assert "stay in the log" in bench.command("forget")[-1].result
    assert bench.states("QualityLow") == ["firing", "resolved"]
    bench.restart()
    assert not [key for key in bench.stored if key.endswith("agent/a")]
    assert bench.command("forget")[-1].result == "no such agent"
    bench.score(0.9, id="0")
    assert bench.report().counts.events == 1


def test_a_file_that_is_sent_again_after_a_forget_counts_once():
    bench = Bench()
    batch = json.dumps([{"type": "turn", "agent": "a", "id": name} for name in "xyz"]).encode()
    bench.append(batch)
    bench.command("forget")
    bench.restart()
    bench.append(batch), bench.append(batch)
    assert (bench.report().counts.events, bench.report().counts.duplicates) == (3, 3)


def test_the_service_forgets_an_agent_and_its_running_client_is_let_go(serve, runtime):
    config = {"defaults": {"floor": 0.6}}
    served = serve("--partitions", 2, config=config, variables=TOKEN, **runtime)
    served.send([{"type": "score", "agent": name, "value": 0.2} for name in ("gone", "kept")] * 40)
    served.wait_for(lambda: len(served.firing("QualityLow")) == 2)
    served.report("gone", 40), served.report("kept", 40)
    with trimtab.connect(served.url, "gone", token=TOKEN["TRIMTAB_OPERATOR_TOKEN"]) as client:
        served.post("/v1/commands", {"op": "set", "agent": "gone", "mode": "halted"})
        served.wait_for(lambda: client.mode == "halted")
        assert served.cli("forget", "gone", "--yes").returncode == 0
        served.wait_for(lambda: client.mode == "normal")

    def check():
        for path in "/v1/agents", "/v1/alerts", "/metrics", "/console/data/fleet":
            body = served.request(path).body
            assert (b'"gone"' in body, b'"kept"' in body) == (False, True), path
        assert served.action("gone") is None
        assert [each["command"]["op"] for each in served.get("/v1/commands")] == ["set", "forget"]

    check()
    assert served.child.stop() == 0
    if runtime:
        control = read_topic(runtime["kafka"], Topics(runtime["env"]).control)
        assert [each.value and json.loads(each.value)["mode"] for each in control][-2:] == [
            "normal",
            None,
        ]
    else:
        with closing(Reader(served.data)) as reader:
            past = [item for item in map(revive, reader.past()) if item.agent == "gone"]
        assert set(map(type, past)) == {Audit}
    served.start().wait_for(lambda: b'"kept"' in served.request("/metrics").body)
    check()

import json

TOKEN = {"TRIMTAB_OPERATOR_TOKEN": "operator-secret"}


def test_a_worker_answers_the_same_routes(serve, kafka, kafka_env):
    worker = serve("--partitions", 2, kafka=kafka, env=kafka_env, variables=TOKEN)
    worker.send({"type": "turn", "agent": agent} for agent in "abcdabcd")
    assert [worker.report(agent, 2)["counts"]["turns"] for agent in "abcd"] == [2] * 4
    audit = worker.post("/v1/commands", {"op": "pause", "agent": "nobody"})
    assert audit["result"] == "no such agent"
    worker.wait_for(lambda: len(worker.firing("Watchdog")) == 2, "a Watchdog for each partition")
    exported = worker.cli("export").stdout
    assert json.loads(exported.splitlines()[0])["partitions"] == 2
    assert exported.count("turn") == 8
    assert worker.child.stop() == 0

"""The examples in other languages, against a real service."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.support.processes import missing

EXAMPLES = Path(__file__).parents[2] / "examples"
UNTIL_STOPPED = 100_000  # turns


def needs(*programs):
    if not all(map(shutil.which, programs)):
        missing(f"install {' and '.join(programs)}")


def assert_steered(service, agent, name):
    """It starts at a score of about 0.5, and only its knob can raise that."""
    agent.wait_for(lambda: re.search(r"examples=([5-9]|10) ", agent.output()), "more examples")
    counts = service.report(name, events=20)["counts"]
    assert counts["scores"] >= 10
    assert (counts["unjoined"], counts["rejects"]) == (0, 0)
    assert agent.output().startswith("examples=1 ")


def test_node_publishes_and_follows_control_over_http(serve, spawn):
    needs("node")
    tokens = {"TRIMTAB_AGENT_TOKEN": "for-agents", "TRIMTAB_OPERATOR_TOKEN": "for-operators"}
    service = serve(config=(EXAMPLES / "node" / "trimtab.yaml").read_text(), variables=tokens)
    command = ["node", EXAMPLES / "node" / "agent.mjs", service.url]
    assert spawn([*command, 3], env=tokens).wait() == 0
    assert service.report("node-support", events=6)["counts"]["turns"] == 3
    assert_steered(service, spawn([*command, UNTIL_STOPPED], env=tokens), "node-support")


def test_java_publishes_and_follows_control_over_kafka(serve, spawn, kafka, kafka_env, tmp_path):
    needs("javac", "mvn")
    folder = shutil.copytree(EXAMPLES / "java", tmp_path / "java")
    subprocess.run(["mvn", "-B", "-q", "dependency:copy-dependencies"], cwd=folder, check=True)
    service = serve(config=(folder / "trimtab.yaml").read_text(), kafka=kafka, env=kafka_env)
    command = ["java", "-cp", "target/dependency/*", "Agent.java", kafka, UNTIL_STOPPED, kafka_env]
    assert_steered(service, spawn(command, cwd=folder), "java-support")

"""The examples in other languages, against a real service."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.support.processes import missing
from trimtab.core.arms import rollout_point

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
    assert_follows_a_rollout(service, agent, name)


def assert_follows_a_rollout(service, agent, name):
    plan = {"name": "naïve", "knobs": {"prompt": "v2"}, "by": "task"}
    service.post("/v1/commands", {"op": "rollout", "agent": name, "step": "start", "plan": plan})

    def since_the_first_candidate():
        turns = re.findall(r"prompt=(v.) conversation=(\S+) ", agent.output())
        prompts = [prompt for prompt, _ in turns]
        return turns[prompts.index("v2") :] if prompts.count("v2") >= 2 else []

    agent.wait_for(since_the_first_candidate, "the candidate's prompt")
    for prompt, conversation in since_the_first_candidate():
        point = rollout_point(name, "naïve", conversation)
        assert point < 0.5 if prompt == "v2" else point >= 0.1  # it may have ramped meanwhile
    service.post("/v1/commands", {"op": "rollout", "agent": name, "step": "promote"})
    agent.wait_for(lambda: re.search(r"(prompt=v2 .*\n.*){8}", agent.output()), "the promotion")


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
    config, token = (folder / "trimtab.yaml").read_text(), {"TRIMTAB_OPERATOR_TOKEN": "operators"}
    service = serve(config=config, kafka=kafka, env=kafka_env, variables=token)
    command = ["java", "-cp", "target/dependency/*", "Agent.java", kafka, UNTIL_STOPPED, kafka_env]
    assert_steered(service, spawn(command, cwd=folder), "java-support")

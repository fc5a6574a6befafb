"""What can be checked of deploy/ with no container engine and no cluster."""

import re
import subprocess

import yaml

from tests.deploy.servers import DEPLOY, tool
from trimtab.cli.serve import command as serve_command
from trimtab.streams.service.metrics import HELP
from trimtab.wire.config.loader import load_config


def check(*command):
    done = subprocess.run(command, cwd=DEPLOY, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def named(pattern):
    files = [path for path in DEPLOY.rglob("*") if path.is_file() and path.name != ".env"]
    return {name for path in files for name in re.findall(pattern, path.read_text())}


def test_prometheus_accepts_its_config_and_the_rules_pass_their_timelines():
    promtool = tool("promtool", "prometheus")
    check(promtool, "check", "config", "--syntax-only", "prometheus/prometheus.yml")
    check(promtool, "test", "rules", "prometheus/rules.test.yml")


def test_every_rule_has_a_timeline_and_every_inhibition_names_a_rule():
    rules = named(r"- alert: (\w+)")
    assert rules == named(r'alertname="(Trimtab\w+)')
    inhibiting = {f"Trimtab{end}" for ends in named(r"Trimtab\((.*?)\)") for end in ends.split("|")}
    assert inhibiting and inhibiting <= rules


def test_alertmanager_accepts_its_config():
    check(
        tool("amtool", "prometheus-alertmanager"), "check-config", "alertmanager/alertmanager.yml"
    )


def test_every_variable_and_metric_exists():
    assert named(r"TRIMTAB_[A-Z_]+") <= {option.envvar for option in serve_command.params}
    assert named(r"trimtab_(\w+)") <= set(HELP)


def test_the_starting_configs_load():
    assert load_config(DEPLOY / "trimtab.yaml") == load_config(DEPLOY / "kubernetes/trimtab.yaml")


def test_compose_mounts_what_exists_and_publishes_only_on_loopback():
    for service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        mounts = [volume.split(":")[0] for volume in service["volumes"] if volume.startswith(".")]
        assert all((DEPLOY / path).exists() for path in mounts)


def test_the_probes_need_no_token(serve):
    service = serve(variables={"TRIMTAB_AGENT_TOKEN": "a", "TRIMTAB_OPERATOR_TOKEN": "o"})
    paths = named(r"httpGet: \{path: ([^,]+)")
    assert {service.request(path, headers={"Host": "pod"}).status for path in paths} == {200}

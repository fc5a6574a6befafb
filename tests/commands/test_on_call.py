"""What someone on call types, against the real service, client and Alertmanager."""

import json
import shlex
import shutil
import subprocess
from urllib.request import urlopen

from click.testing import CliRunner

import trimtab
from tests.support.processes import missing
from trimtab.alerts.runbook import markdown
from trimtab.cli import main


def test_a_knob_that_only_the_agent_declared_is_set_shown_and_given_back(serve):
    served = serve()

    def run(line):
        return CliRunner().invoke(main, [*line.split(), "--url", served.url])

    def model():
        with client.turn() as turn:
            return turn.knobs["model"]

    with trimtab.connect(served.url, "a", knobs={"model": "main"}) as client:
        assert (model(), client.flush()) == ("main", True)
        typo = run("set a --knob modle=backup")
        assert (typo.exit_code, "the knobs are model" in typo.stdout) == (1, True)
        assert run("set a --knob model=backup --reason outage").exit_code == 0
        served.wait_for(lambda: model() == "backup")
        served.wait_for(lambda: "Hold on a: model set to backup by" in run("status").stdout)
        assert run("forget a").exit_code == 1  # nobody said yes
        assert "ended: model set to backup" in run("resume a").stdout
        served.wait_for(lambda: model() == "main")


def test_the_runbook_s_amtool_line_makes_a_silence(alertmanager):
    if not shutil.which("amtool"):
        missing("amtool, which comes with Alertmanager")
    line = markdown().split("```sh\n")[1].split("```")[0].replace("\\\n", "")
    subprocess.run(shlex.split(line.replace("http://127.0.0.1:9093", alertmanager.url)), check=True)
    with urlopen(f"{alertmanager.url}/api/v2/silences") as response:
        (silence,) = json.load(response)
    assert {each["name"] for each in silence["matchers"]} == {"alertname", "agent"}

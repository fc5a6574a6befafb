"""Follows docs/tutorial.md in one shell, and expects what the page shows."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import free_port, wait_until

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
PROMPT = "the shell's exit status:"


@pytest.fixture
def shell(tmp_path):
    """Runs commands and gives their output. The service's port is the only thing changed."""
    address = f"127.0.0.1:{free_port()}"
    env = os.environ | {"TRIMTAB_LISTEN": address, "TRIMTAB_URL": f"http://{address}"}
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def run(commands):
        typed = commands.replace("127.0.0.1:8470", address)
        print(f'{typed}\necho "{PROMPT}$?"', file=bash.stdin, flush=True)
        output = ""
        while (line := bash.stdout.readline()) and not line.startswith(PROMPT):
            output += line
        print(commands, output)
        assert line == f"{PROMPT}0\n"
        return output

    with subprocess.Popen(["bash"], env=env, text=True, process_group=0, **pipes) as bash:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)


def gist(text):
    """Without what differs from run to run: times, numbers and the layout."""
    text = re.sub(r"\d\d \w+ [\d:]+ UTC|for \d+ (s|minutes)\b", "", text)
    return " ".join(re.sub(r"(?<!\w)\d[\d.,]*", "#", text).split())


def shows(output, expected):
    return all(gist(line) in gist(output) for line in expected.splitlines())


def test_the_tutorials_commands_give_what_it_shows(shell):
    install, *blocks = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE.read_text(), re.M | re.S)
    assert "pip install ." in install[1]  # which tests/project/test_install.py covers
    assert [kind for kind, _ in blocks].count("text") >= 3
    for kind, text in blocks:
        if kind == "sh":
            output, commands = shell(text), text
            if "trimtab serve" in text:
                wait_until(
                    lambda: "accepting events" in shell("cat serve.log || true"), "the service"
                )
        elif not shows(output, text):  # a reader would ask again
            wait_until(lambda c=commands, t=text: shows(shell(c), t), repr(text), interval=2)
    shell("wait $!")

"""The embedded demo is run by `tests/project/test_install.py`, from a wheel."""

import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from rich.console import Console

from tests.service.test_view import alert, report
from tests.support.demo import check_story
from trimtab.demo import stage, story
from trimtab.demo.narrator import Narrator
from trimtab.streams.service.view import View


def test_the_demo_runs_on_kafka_and_through_alertmanager(kafka, alertmanager, tmp_path):
    hurried = "import trimtab.cli, trimtab.demo.story as s; s.PAUSE = 0; s.TURNS_PER_SECOND *= 3"
    command = [sys.executable, "-c", f"{hurried}; trimtab.cli.main()", "demo", "--kafka", kafka]
    ending = check_story(subprocess.check_output(command, cwd=tmp_path, text=True), tmp_path)
    assert ending.count("SharedCause") == 1
    for incident in "SharedCause for billing, search and triage", "JudgeDrift for summariser":
        assert incident in ending


def test_a_scene_lasts_until_its_alert_is_told_though_a_report_shows_it_first(monkeypatch):
    monkeypatch.setattr(story, "PATIENCE", 0)
    view, fired = View(), replace(alert(1), agent="support")
    plot = story.Story(SimpleNamespace(view=view), Narrator(), "", None)
    view.add(report(2, fired, agent="support"))
    with pytest.raises(story.DemoError, match="QualityLow for support"):
        asyncio.run(plot._alerted("QualityLow", "support"))
    view.add(fired)
    asyncio.run(plot._alerted("QualityLow", "support"))


@pytest.mark.parametrize(("typed", "stays"), [(b"\n", True), (b"", False)])
def test_a_person_at_a_terminal_is_offered_the_live_console(monkeypatch, capsys, typed, stays):
    narrator, (keyboard, terminal) = Narrator(), os.openpty()
    narrator.console = Console(force_terminal=True, width=200)
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(stage, "OFFER", 60 if typed else 0.01)
        keys.write(typed)
        assert asyncio.run(stage._offer_console(narrator, "its-address")) == stays
    assert "Press Enter" in capsys.readouterr().out

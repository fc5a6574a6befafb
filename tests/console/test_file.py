"""The one-file console, which shares every view with the live one."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.console.reading import card, chart, lines, marks, span
from tests.console.story import DAY, Story
from tests.support.processes import trimtab
from trimtab.console.recording import Recording


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    recording, path = Recording("story"), tmp_path_factory.mktemp("console") / "story.html"
    for output in Story(end=1_750_000_000, days=6).published():
        recording.add(output)
    recording.write(path)
    return path.as_uri()


def test_a_page_shows_what_moved_since_when_and_why(page, story):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(story)
    page.get_by_role("link", name="search").click()

    incident = page.locator(".incident")
    for text in "ScoreDrift", "Cause: agent", "Version v42", "trimtab accept search":
        expect(incident).to_contain_text(text)
    agent, judge, mix = lines(page, "The shift by cause")["Shift"]
    assert (agent, judge, mix) == pytest.approx((-0.15, 0, 0), abs=0.05)
    quality = lines(page, "Quality over time")
    assert quality["Quality"][0] - quality["Quality"][-1] > 0.08
    assert quality["Last 200 scores"][-1] < quality["Band, low"][-1] < quality["Band, high"][-1]
    assert {"v42", "ScoreDrift"} <= set(marks(page, "Quality over time"))
    scores = lines(page, "Distribution of quality by gpt-judge")
    assert sum(scores["Now"][:14]) > 2 * sum(scores["Baseline"][:14])
    assert len(lines(page, "Quality by turn")["quality by gpt-judge"]) > 4
    assert [url for url in fetched if not url.startswith("data:")] == [story]


def test_a_steered_agent_shows_what_trimtab_did(page, story):
    page.goto(f"{story}#/agent/support")
    page.get_by_role("group", name="Time range").get_by_role("button", name="All").click()
    assert set(lines(page, "Quality over time")["Setpoint"]) == {0.85}
    for name in "Disturbance", "Effort", "examples":
        values = lines(page, f"{name} over time")[name]
        assert values[-1] > values[1] + 0.1
    expect(card(page, "What Trimtab is doing")).to_contain_text("Steering")
    expect(card(page, "Audit trail")).to_contain_text("DisturbanceHigh fired")
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)


def test_a_group_shows_divergence_and_weights(page, story):
    page.goto(f"{story}#/agent/review-panel")
    divergence = lines(page, "Divergence over time")["Divergence"]
    assert divergence[-1] > divergence[0]
    weights = {member: line[-1] for member, line in lines(page, "Member weights over").items()}
    assert min(weights, key=weights.get) == "c"


def test_time_can_be_narrowed_by_button_and_by_dragging(page, story):
    page.goto(f"{story}#/agent/search")
    page.get_by_role("button", name="24 h").click()
    assert span(page, "Quality over time") == pytest.approx(DAY)
    view = chart(page, "Quality over time")
    view.drag_to(view, source_position={"x": 200, "y": 99}, target_position={"x": 400, "y": 99})
    assert DAY / 10 < span(page, "Disturbance over time") < DAY / 2


@pytest.mark.parametrize("view", ["", "agent/support", "agent/search", "runbook"])
def test_each_view_fits_a_phone(page, story, view):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{story}#/{view}")
    expect(page.locator("h1")).to_be_visible()
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_replay_writes_a_file_in_which_names_stay_text_and_traces_open(page, tmp_path):
    name, trace = "</script><img src=x onerror=alert(1)> $head", "<!--<script>/客"
    scores = [{"type": "score", "value": 0.2 + n / 1000, "ts": 1.75e9 + n} for n in range(40)]
    events = [{"type": "tool", "tool": "<b>", "error": "fatal", "ts": 1.75e9}, *scores]
    rows = (json.dumps({"agent": name, "trace": trace, **event}) for event in events)
    (tmp_path / "<i>.jsonl").write_text("\n".join(rows))
    (tmp_path / "config.yaml").write_text("defaults: {floor: 0.7}")
    command = trimtab("replay", "<i>.jsonl", "--config", "config.yaml", "--html", "out.html")
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator("header")).to_contain_text("<i>.jsonl")
    page.get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_have_text(name)
    page.get_by_role("link", name=trace).first.click()
    expect(page.get_by_role("row").filter(has_text="<b>")).to_contain_text("error: fatal")

"""The one-file console, which shares every view with the live one."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.console.reading import card, chart, lines, marks, span
from tests.console.story import DAY, Story
from tests.support.processes import trimtab


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    path = tmp_path_factory.mktemp("console") / "story.html"
    Story(end=1_750_000_000, days=6).write(path)
    return path.as_uri()


def test_a_page_shows_what_moved_since_when_and_why(page, story):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(story)
    page.get_by_role("link", name="search").click()

    incident = page.locator(".incident")
    for text in "ScoreDrift", "Cause: agent", "Version v42", "trimtab accept search":
        expect(incident).to_contain_text(text)
    for text in "mix means", "UTC":
        expect(incident).not_to_contain_text(text)
    expect(incident.locator(".sentence")).to_contain_text("GMT+5:30")
    expect(page.locator(".timeline .legend").first).to_contain_text("Quality")
    agent, judge, mix = lines(page, "The shift by cause")["Shift"]
    assert (agent, judge, mix) == pytest.approx((-0.15, 0, 0), abs=0.05)
    quality = lines(page, "Quality over time")
    assert quality["Quality"][0] - quality["Quality"][-1] > 0.08
    assert (
        quality["Scores, by their own time"][-1]
        < quality["Band, low"][-1]
        < quality["Band, high"][-1]
    )
    assert {"v42", "ScoreDrift"} <= set(marks(page, "Quality over time"))
    scores = lines(page, "Distribution of quality by gpt-judge")
    assert sum(scores["Now"][:14]) > 2 * sum(scores["Baseline"][:14])
    assert len(lines(page, "Quality by turn")["quality by gpt-judge"]) > 4
    cost = {name: line[-1] for name, line in lines(page, "Cost over time").items()}
    assert cost["Cost"] == pytest.approx(0.004, rel=0.05)
    assert 0.001 < cost["Band, low"] < cost["Cost"] < cost["Band, high"] < 0.016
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
    assert min(weights, key=weights.get) == "i"
    page.locator(".traces").last.get_by_role("link").first.click()
    expect(page.locator("h1")).to_contain_text("This file holds only")


def test_a_range_is_in_the_address_and_back_restores_it_with_the_scroll(page, story):
    page.goto(f"{story}#/agent/search")
    page.get_by_role("button", name="24 h").click()
    assert span(page, "Quality over time") == pytest.approx(DAY)
    view = chart(page, "Quality over time")
    view.drag_to(view, source_position={"x": 200, "y": 99}, target_position={"x": 400, "y": 99})
    zoomed = span(page, "Disturbance over time")
    assert DAY / 10 < zoomed < DAY / 2
    page.evaluate("new Promise((done) => { onscroll = done; scrollTo(0, 700) })")
    page.evaluate("location.hash = '#/'")
    expect(page.get_by_role("searchbox")).to_be_visible()

    page.go_back()
    assert (span(page, "Quality over time"), page.evaluate("scrollY")) == (zoomed, 700)
    page.reload()
    assert span(page, "Quality over time") == zoomed
    page.go_back()
    expect(page.get_by_role("button", name="24 h")).to_have_attribute("aria-pressed", "true")


def test_a_finger_zooms(page, story):
    page.set_viewport_size({"width": 360, "height": 700})
    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page.goto(f"{story}#/agent/search?range=24h")
    chart(page, "Quality over time").scroll_into_view_if_needed()
    y = chart(page, "Quality over time").bounding_box()["y"] + 120
    for kind, x in ("Start", 120), ("Move", 160), ("Move", 200), ("End", 200):
        touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y}]}
        screen.send("Input.dispatchTouchEvent", touch)
    page.wait_for_url(lambda url: "24h" not in url)
    assert DAY / 10 < span(page, "Quality over time") < DAY / 2


def test_each_view_fits_a_phone(page, story):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    views = {"": "paging", "agent/support": "support", "agent/search": "search", "runbook": "Run"}
    for view, title in views.items():
        page.goto(f"{story}#/{view}")
        expect(page.locator("h1")).to_contain_text(title)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 340, view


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

"""The console of a real service, in Chromium."""

import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.reading import card, chart, lines, sign_in, span, tooltip
from tests.console.story import DAY, STEERED, TOKENS, month_of_scores, scores


def test_an_empty_console_tells_of_rejects_and_each_of_its_snippets_works(page, serve, tmp_path):
    service = serve(variables=TOKENS)
    page.goto(service.url)
    sign_in(page, "for-operators")
    expect(page.locator("h1")).to_have_text("Waiting for the first event")
    curl, python, send = page.locator("pre").all_inner_texts()
    service.post("/v1/events", {"type": "score", "value": 0.9})
    expect(page.locator("h1")).to_contain_text("none has counted")
    expect(page.locator(".incident")).to_contain_text("agent: is required")

    (tmp_path / "scores.csv").write_text(f"time,score\n{time.time() - 60:.0f},0.9\n")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "TRIMTAB_AGENT_TOKEN": "for-agents"}
    for command in ["sh", "-c", curl], [sys.executable, "-c", python], ["sh", "-c", send]:
        subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True)
    service.wait_for(lambda: service.report("support")["counts"]["scores"] == 3, "three scores")
    expect(page.get_by_role("link", name="support")).to_be_visible()


def test_any_name_is_shown_and_routed_and_an_open_trace_follows(page, serve):
    service = serve()
    page.goto(service.url)
    names = [
        "<script>",
        "a/b 客服",
        "..",
        "100% #1?&x=",
        "__proto__",
        "<img src=x onerror=alert(1)>",
    ]
    service.send(event for name in names for event in scores(name, 0.9))
    for name in names:
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        assert page.url.endswith(f"/#/agent/{quote(name, safe='()')}")
        page.go_back()
    page.goto(f"{service.url}/#/agent/nobody")
    expect(page.locator("h1")).to_contain_text("No agent is called “nobody”")

    page.goto(f"{service.url}/#/agent/__proto__/trace/t1")
    expect(page.locator("tbody")).to_contain_text("Trimtab does not steer this agent")
    service.send([{"type": "score", "agent": "__proto__", "trace": "t1", "value": 0.25}])
    expect(page.locator("tbody")).to_contain_text("value=0.25")


def test_history_is_whole_after_a_restart_and_is_paged_through(page, serve):
    service = serve(config=STEERED)
    service.send(month_of_scores("support"))
    service.report("support")
    values = [2, 9, 3, 8] * 5
    for n, value in enumerate(values):
        if n == len(values) - 1:
            time.sleep(0.5)  # or the last two would share a pixel, with nowhere between to point
        order = {"op": "set", "agent": "support", "knobs": {"examples": value}}
        service.post("/v1/commands", order | {"reason": f"number {n}. " + "why " * 240})
        service.send([{"type": "turn", "agent": "support", "trace": f"turn-{n}"}])
    page.goto(f"{service.url}/#/agent/support?trail=operators")
    page.get_by_label("Look up a trace").fill("turn-1")
    service.child.stop()
    expect(page.locator("#connection")).to_contain_text("not answering")
    service.start()
    expect(page.locator("#connection")).to_be_empty()
    expect(page.get_by_label("Look up a trace")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_contain_text("examples 9")

    page.go_back()
    trail = card(page, "Audit trail")
    expect(trail).to_contain_text("1 to 15 of 20")
    trail.get_by_role("button", name="Older").click()
    expect(trail.get_by_role("listitem")).to_contain_text([f"number {n}." for n in (4, 3, 2, 1, 0)])
    assert span(page, "Quality over time") == pytest.approx(30 * DAY, abs=DAY)
    assert len(lines(page, "Quality over time")["Scores, by their own time"]) > 40
    assert lines(page, "examples over time")["examples"][-21:] == [*values, 8]

    first, second = (audit["ts"] for audit in service.get("/v1/commands")[-2:])
    page.goto(f"{service.url}/#/agent/support?range={first - 1:.0f}-{second + 1:.0f}")
    expect(chart(page, "examples over time")).to_be_visible()
    assert tooltip(page, "examples over time", second - (second - first) / 5) == ["examples: 3"]


def test_a_thousand_agents_are_worst_first_and_found_by_keyboard(page, serve):
    agents = {"agent-500": {"labels": {"team": "billing"}}}
    service = serve(config={"defaults": {"floor": 0.7}, "agents": agents})
    service.send({"type": "score", "agent": f"agent-{n:03}", "value": 0.9} for n in range(998))
    service.send(scores("zeb", 0.9))
    service.send(scores("zebra", 0.3))
    page.goto(service.url)
    expect(page.get_by_text("1,000 agents")).to_be_visible()
    expect(page.locator("h1")).to_have_text("1 agent is paging")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text("zebra")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(100)

    page.keyboard.press("/")
    page.keyboard.type("T-98")
    expect(rows).to_have_count(10)
    page.keyboard.type("7\n")
    expect(page.locator("h1")).to_have_text("agent-987")

    page.go_back()
    search = page.get_by_role("searchbox")
    expect(search).to_have_value("T-987")
    search.fill("billing")
    expect(rows).to_contain_text(["agent-500"])
    search.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    search.fill("zeb")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("zeb")


def test_pages_need_no_token_but_data_does(serve):
    service = serve(variables=TOKENS)
    for path in "/", "/runbook", "/console/static/main.js":
        reply = service.request(path, headers={})
        assert reply.status == 200
        assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
    assert service.request("/console/static/..%2Fpage.py", headers={}).status == 404
    for path in "fleet", "agent?name=a", "past?name=a", "trace?id=t":
        for headers, status in ({}, 401), ({"Authorization": "Bearer for-agents"}, 403):
            assert service.request(f"/console/data/{path}", headers=headers).status == status

"""The console of a real service, in Chromium."""

import random
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.reading import card, lines
from tests.console.story import KNOBS

STEERED = {"defaults": {"floor": 0.7, "control": {"setpoint": 0.85, "knobs": KNOBS}}}
TOKENS = {"TRIMTAB_AGENT_TOKEN": "for-agents", "TRIMTAB_OPERATOR_TOKEN": "for-operators"}


def scores(agent, mean, n=40):
    base = {"type": "score", "agent": agent}
    return [base | {"value": mean + i % 3 / 50, "trace": f"t{i}"} for i in range(n)]


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def sign_in(page, token):
    page.get_by_label("Operator token").fill(token)
    page.keyboard.press("Enter")


@pytest.mark.parametrize("runtime", ["embedded", "kafka"])
def test_from_a_page_to_a_paused_controller(request, runtime, page, serve, alertmanager, kafka_env):
    broker = request.getfixturevalue("kafka") if runtime == "kafka" else None
    flags = "--alertmanager", alertmanager.url
    service = serve(*flags, config=STEERED, variables=TOKENS, kafka=broker, env=kafka_env)
    name = "a/b 客服"
    service.send(scores(name, 0.4))
    [paged, *_] = service.wait_for(lambda: alertmanager.pages("QualityLow"), "the page")

    page.goto(paged["generatorURL"])
    sign_in(page, "for-agents")
    expect(page.get_by_role("alert")).to_contain_text("refused")
    sign_in(page, "for-operators")
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".incident").first).to_contain_text("under the floor of 0.7")
    quality = lines(page, "Quality over time")
    assert quality["Quality"][-1] == pytest.approx(0.42, abs=0.01)
    assert (quality["Setpoint"][-1], quality["Floor"][-1]) == (0.85, 0.7)

    page.get_by_role("button", name="Pause").click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("<b>looking</b>")
    page.get_by_label("Your name").fill("Ana")
    confirm(page, "Pause")
    expect(card(page, "What Trimtab is doing")).to_contain_text("Paused")
    expect(card(page, "Audit trail")).to_contain_text("<b>looking</b>")
    [audit] = service.get("/v1/commands")
    assert audit["command"].items() >= {"op": "pause", "agent": name, "duration": 3600}.items()
    assert service.report(name)["control"]["status"] == "paused"

    page.get_by_role("link", name="t0").first.click()
    expect(page.get_by_role("row").filter(has_text="Score")).to_contain_text("value=0.4")
    page.goto(paged["annotations"]["runbook_url"])
    expect(page.locator("#QualityLow")).to_be_focused()


def test_an_empty_console_teaches_and_then_any_name_is_shown_and_routed(page, serve):
    service = serve()
    page.goto(service.url)
    expect(page.locator("pre").first).to_contain_text(f"curl {service.url}/v1/events")
    service.post("/v1/events", page.locator("pre").first.inner_text().split("'")[-2].encode())
    expect(page.get_by_role("link", name="support")).to_be_visible()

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


def test_an_override_is_checked_applied_and_lifted_and_history_outlives_a_restart(page, serve):
    service = serve(config=STEERED)
    service.send(scores("support", 0.8))
    service.report("support", events=40)
    page.goto(f"{service.url}/#/agent/support")
    page.get_by_role("button", name="Override").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("examples").fill("99")
    confirm(page, "Override")
    expect(dialog.get_by_role("alert")).to_contain_text("from 1 to 10")
    dialog.get_by_label("examples").fill("7")
    dialog.get_by_role("combobox", name="Mode").select_option("read_only")
    confirm(page, "Override")
    expect(page.locator("h1")).to_contain_text("Read only")
    assert service.action("support")["knobs"]["examples"] == 7

    page.get_by_label("Look up a trace").fill("half typed")
    service.child.stop()
    stopped = time.time()
    expect(page.locator("#connection")).to_contain_text("not answering")
    service.start()
    expect(page.locator("#connection")).to_be_empty()
    expect(page.get_by_label("Look up a trace")).to_have_value("half typed")
    expect(page.get_by_label("Look up a trace")).to_be_focused()
    page.reload()
    expect(card(page, "Audit trail")).to_contain_text("examples set to 7")
    assert service.get("/console/data/agent?name=support")["figures"]["times"][0] < stopped

    page.get_by_role("button", name="Resume").click()
    confirm(page, "Resume")
    expect(page.locator("h1")).to_have_text("support")


def test_accepting_a_drift_resolves_it(page, serve):
    service, draw, now = serve(), random.Random(1), time.time()
    history = [(now - 300 * n, 0.5 if n < 100 else 0.8) for n in reversed(range(2000))]
    base = {"type": "score", "agent": "search"}
    service.send(base | {"ts": ts, "value": m + draw.uniform(-0.2, 0.2)} for ts, m in history)
    service.wait_for(lambda: service.firing("ScoreDrift"), "the drift")
    page.goto(f"{service.url}/#/agent/search")
    page.get_by_role("button", name="Accept").click()
    confirm(page, "Accept")
    expect(card(page, "Audit trail")).to_contain_text("ScoreDrift resolved")
    expect(page.locator(".incident")).to_have_count(0)


def test_a_thousand_agents_are_worst_first_and_found_by_keyboard(page, serve):
    service = serve(config={"defaults": {"floor": 0.7}})
    service.send({"type": "score", "agent": f"agent-{n:03}", "value": 0.9} for n in range(999))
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


def test_pages_need_no_token_but_data_does(serve):
    service = serve(variables=TOKENS)
    for path in "/", "/runbook", "/console/static/main.js":
        reply = service.request(path, headers={})
        assert reply.status == 200
        assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
    assert service.request("/console/static/..%2Fpage.py", headers={}).status == 404
    for path in "fleet", "agent?name=a", "trace?id=t":
        for headers, status in ({}, 401), ({"Authorization": "Bearer for-agents"}, 403):
            assert service.request(f"/console/data/{path}", headers=headers).status == status

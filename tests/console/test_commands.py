"""Commands from the console of a real service."""

import time

from playwright.sync_api import expect

from tests.console.reading import card, confirm
from tests.console.story import DAY, KNOBS, PROMPT, STEERED, month_of_scores, scores

DRIFT = "ScoreDrift: metric quality, judge default"


def offered(page):
    return page.locator(".heading .buttons button")


def failing_in_part():
    """For two days a quarter of the scores have been low: a new version's, and one tenant's."""
    recently = time.time() - 2 * DAY
    for n, score in enumerate(month_of_scores("search")[-800:]):
        is_low = score["ts"] > recently and n % 4 == 0
        score["value"] -= 0.5 * is_low
        yield score | {"version": "v2" if is_low else "v1"}
        yield score | {"agent": "shop", "attributes": {"tenant": f"t{n % 4}"}}


def test_only_what_can_work_is_offered_and_every_hold_can_be_resumed(page, serve):
    loops = {name: {"control": {"knobs": KNOBS}} for name in ("draft", "check")}
    chain, low = {"pipeline": list(loops), "members": loops}, {"floor": 0.7, "read_only": {}}
    service = serve(config={"agents": {"chain": chain, "low": low}}, patch=PROMPT)
    blocked = {"type": "gate", "agent": "low", "gate": "values", "verdict": "blocked"}
    service.send([*scores("chain", 0.8, n=1), *scores("low", 0.3), *[blocked] * 30])
    service.post("/v1/events", scores("low", 7))
    service.wait_for(lambda: len(service.report("low")["alerts"]) == 3, "three alerts")
    page.goto(f"{service.url}/#/agent/low")
    expect(card(page, "What Trimtab is doing")).to_contain_text("Read only for safety")
    alerts = sorted(page.locator(".incident h2").all_inner_texts())
    assert alerts == ["EventsRejected", "QualityLow", "ReadOnlyEngaged"]
    expect(page.get_by_role("button", name="…")).to_have_text(["Override…"])

    page.goto(f"{service.url}/#/agent/chain")
    page.get_by_role("button", name="Pause").click()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.go_forward()
    page.get_by_role("button", name="Pause").click()
    confirm(page, "Pause")
    expect(offered(page)).to_have_text(["Resume…", "Override…"])
    expect(offered(page).first).to_be_focused()

    order = {"op": "set", "agent": "chain", "by": "Ana"}
    service.post("/v1/commands", order | {"op": "resume"})
    service.post("/v1/commands", order | {"member": "draft", "knobs": {"examples": 4}})
    service.post("/v1/commands", order | {"mode": "normal"})
    holds = page.get_by_role("list", name="Holds").get_by_role("listitem")
    knob, mode = "examples set to 4 for draft by Ana, until resumed", "Mode set to normal by Ana"
    expect(holds).to_contain_text([knob, mode])
    expect(offered(page)).to_have_text(["Resume…", "Pause…", "Override…"])
    expect(card(page, "What Trimtab is doing")).to_contain_text("1 to 10")
    holds.first.get_by_role("button", name="Resume").click()
    confirm(page, "Resume")
    expect(holds).to_contain_text([mode])
    expect(holds).to_have_count(1)

    service.post("/v1/commands", {"op": "set", "agent": "low", "mode": "halted"})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(service.url)
    expect(page.get_by_role("row", name="chain").get_by_text("Overridden")).to_be_visible()
    page.get_by_role("link", name="1 halted").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("halted")


def test_a_command_to_a_frozen_service_counts_once_and_its_outcome_is_shown(page, serve):
    service = serve(config=STEERED)
    service.send(scores("support", 0.8))
    service.report("support", events=40)
    page.goto(f"{service.url}/#/agent/support")
    dialog, notice = page.get_by_role("dialog"), page.locator("#notice")
    page.get_by_role("button", name="Override").click()
    dialog.get_by_label("examples, 1 to 10").fill("99")
    confirm(page, "Override")
    expect(dialog.get_by_role("alert")).to_contain_text("from 1 to 10")

    service.child.freeze()
    dialog.get_by_label("examples").fill("7")
    dialog.get_by_role("combobox", name="model").select_option(label="large")
    confirm(page, "Override")
    expect(dialog.get_by_role("status")).to_contain_text("may still apply")
    confirm(page, "Send again")
    confirm(page, "Close")
    expect(notice).to_contain_text("may still apply")
    service.child.thaw()
    expect(notice).to_contain_text("Done: examples set to 7")
    assert service.action("support")["knobs"] == {"examples": 7, "model": "large"}
    assert [audit["applied"] for audit in service.get("/v1/commands")] == [False, True]


def test_a_link_opens_its_alert_even_after_an_accept_has_resolved_it(page, serve, alertmanager):
    service = serve("--alertmanager", alertmanager.url, patch=PROMPT)
    service.send(failing_in_part())
    service.wait_for(lambda: len(service.firing("ScoreDrift")) == 2, "both alerts")
    [paged, *_] = service.wait_for(lambda: alertmanager.pages("ScoreDrift", agent="search"))
    page.goto(f"{service.url}/#/agent/shop")
    expect(page.locator(".advice")).to_contain_text("--judge default --where tenant=t0")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("option")).to_have_text([f"{DRIFT}, tenant t0"])
    page.goto(f"{service.url}/#/agent/search")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("option")).to_have_text([f"{DRIFT}, version v2"])
    confirm(page, "Accept")
    expect(card(page, "Audit trail")).to_contain_text("ScoreDrift resolved")
    expect(page.locator(".incident")).to_have_count(0)

    page.goto(paged["generatorURL"])
    expect(page.locator(".incident[open]")).to_contain_text("ResolvedScoreDrift")
    expect(page.get_by_role("button", name="Incident")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Undo accept").click()
    confirm(page, "Undo")
    expect(offered(page)).to_have_text(["Override…", "Accept…"])

"""Slices, bands, shared causes and rollouts."""

import time

import pytest
from playwright.sync_api import expect

from tests.console.reading import card, confirm, lines
from tests.console.story import PROMPT
from tests.support.rollouts import PLAN, Talker
from tests.support.tenants import Tenants
from trimtab.console import figures, views
from trimtab.console.recording import Recording
from trimtab.wire.reports.figures import Figure


def recorded(bench, steps, path):
    """The address of agent `a`, which is reported after each of `steps`."""
    recording = Recording("bench")
    for _ in steps:
        recording.add(bench.report())
    for output in bench.outputs:
        recording.add(output)
    recording.add_curves(bench.partition.agents["a"])
    recording.write(path / "bench.html")
    return f"{(path / 'bench.html').as_uri()}#/agent/a"


def test_the_slice_at_fault_stands_against_the_rest_and_signals_against_bands(page, tmp_path):
    agent = Tenants(per_day=400).live(5).strike({"tenant": "t3"}, 0.6, quality=-0.3)
    page.goto(recorded(agent, [1], tmp_path))
    shifts = page.get_by_role("list", name="against the rest").locator("b").all_inner_texts
    expect(page.locator(".incident")).to_contain_text("Where: tenant t3")
    assert [float(each.replace("\N{MINUS SIGN}", "-")) for each in shifts()] == pytest.approx(
        [-0.3, 0], abs=0.07
    )
    slices = card(page, "Slices")
    expect(slices.get_by_role("row", name="t3")).to_contain_text("ScoreDrift")
    slices.get_by_role("button", name="language").click()
    slices.get_by_role("link", name="ja").click()
    page.reload()
    expect(slices.locator("[aria-current]")).to_have_text("ja")

    page.get_by_role("group", name="Time range").get_by_role("button", name="All").click()
    for title, usual in ("Turn latency", 1), ("Traffic", 400 / 24):
        drawn = lines(page, f"{title} over time")
        assert drawn[title][-1] == pytest.approx(usual, rel=0.3)
        assert usual / 4 < drawn["Band, low"][-1] <= drawn["Band, high"][-1] < 4 * usual
    page.get_by_role("button", name="more charts").click()
    assert lines(page, "Reply length over")["Reply length"][-1] == pytest.approx(200, rel=0.3)


def test_a_rollout_is_charted_and_so_is_any_row_that_names_a_chart(page, tmp_path, monkeypatch):
    level = Figure("turns_seen", "counts.turns", "Turns so far.", chart="turns seen")
    edges = [({"bound": "low"}, 100), ({"bound": "expected"}, 500), ({"bound": "high"}, 900)]
    rows = [level, level._replace(name="turns_usual", source=lambda report: edges)]
    monkeypatch.setattr(figures, "_LABELLED", [*figures._LABELLED, *rows])
    monkeypatch.setattr(views, "CHARTS", figures.charts_of([*figures.FIGURES, *rows]))
    agent = Talker({"rollout": PLAN}, noise=0.15)
    page.goto(recorded(agent, (agent.talk(20) for _ in range(40)), tmp_path))
    assert [line[-1] for line in lines(page, "Turns seen over time").values()] == [800, 100, 900]
    assert lines(page, "Rollout: share")["Rollout: share"][-1] == pytest.approx(agent.rollout.share)
    drawn = lines(page, "Rollout: quality")
    assert drawn["Band, low"][-1] < drawn["Difference"][-1] < drawn["Band, high"][-1]
    assert drawn["Margin"][-1] == pytest.approx(-agent.report().rollout.margin)


def test_a_shared_cause_is_told_once_and_a_rollout_is_promoted_and_aborted(page, serve):
    service = serve(patch=PROMPT)
    for agent, model in zip("abcde", ["birch"] * 3 + ["alder"] * 2, strict=True):
        call = {"type": "call", "agent": agent, "model": model, "latency": 2}
        error = {"error": "retryable"} if model == "birch" else {}
        service.send([call | {"ts": time.time() - 4000 - 100 * n} for n in reversed(range(100))])
        service.send([call, call | error] * 20)
    page.goto(service.url)
    shared = page.locator(".incident")
    expect(shared.get_by_role("listitem")).to_have_text([*"abc"])
    expect(page.get_by_text("Model birch is failing")).to_have_count(1)
    shared.get_by_role("link", name="a", exact=True).click()
    expect(page.locator(".advice")).to_contain_text("For a model")
    expect(page.locator(".advice")).not_to_contain_text("For a judge")
    page.go_back()
    shared.get_by_role("link", name="Compare").click()
    expect(page.get_by_role("row", name="birch")).to_contain_text("Shared cause in 3")
    expect(page.get_by_role("row", name="birch")).to_contain_text("50%")

    service.post("/v1/commands", {"op": "rollout", "agent": "d", "step": "start", "plan": PLAN})
    page.goto(f"{service.url}/#/agent/d")
    for verb, state in ("Promote", "promoted"), ("Abort", "rolled_back"):
        page.get_by_role("button", name=verb).click()
        confirm(page, verb)
        expect(page.locator("#notice")).to_contain_text(f"{verb} d. Done")
        assert service.action("d")["rollout"]["state"] == state
    expect(card(page, "Rollout next").get_by_role("button")).to_have_count(0)

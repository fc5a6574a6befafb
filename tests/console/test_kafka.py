"""The console on two Kafka workers, behind a proxy, reached from a real Alertmanager's page."""

import pytest
from playwright.sync_api import expect

from tests.console.proxy import proxy
from tests.console.reading import card, confirm, lines, sign_in, span
from tests.console.story import DAY, STEERED, TOKENS, month_of_scores, scores
from tests.support.service import Served

NAME = "a/b 客服"
OFTEN = "import trimtab.streams.kafka.owner as o; o.CHECKPOINT_SECONDS, o.BUSY_BYTES = 1.0, 0"


def partitions_of(worker):
    return worker.request("/metrics").body.count(b"\ntrimtab_checkpoint_age_seconds{")


def test_a_worker_that_never_owned_the_agent_tells_its_whole_story(
    page, serve, alertmanager, kafka, kafka_env, tmp_path
):
    with proxy() as front:
        flags = "--partitions", "1", "--alertmanager", alertmanager.url, "--external-url", front.url
        options = {"config": STEERED, "variables": TOKENS, "kafka": kafka, "env": kafka_env}
        workers = [serve(*flags, patch=OFTEN, ready=False, **options) for _ in range(2)]
        owner = workers[0]
        owner.wait_for(lambda: all(w.request("/readyz").status == 200 for w in workers), "both")
        owner.send(month_of_scores(NAME) + scores(NAME, 0.4))
        [paged, *_] = owner.wait_for(lambda: alertmanager.pages("QualityLow"), "the page")
        other, owner = sorted(workers, key=partitions_of)
        assert (partitions_of(other), partitions_of(owner)) == (0, 1)
        front.target = other.port

        page.goto(paged["generatorURL"])
        sign_in(page, "for-agents")
        expect(page.get_by_role("alert")).to_contain_text("refused")
        sign_in(page, "for-operators")
        expect(page.locator(".incident[open]")).to_contain_text("under the floor of 0.7")
        page.get_by_role("button", name="Pause").click()
        page.get_by_label("Reason").fill("<b>looking</b>")
        confirm(page, "Pause")
        expect(card(page, "What Trimtab is doing")).to_contain_text("Paused by an operator")
        page.get_by_role("group", name="Time range").get_by_role("button", name="All").click()
        expect(page.get_by_role("img", name="by their own time").first).to_be_visible()
        assert span(page, "Quality over time") == pytest.approx(30 * DAY, abs=2 * DAY)

        # The new worker reads none of the earlier outputs, as in a busy fleet.
        for worker in workers:
            worker.child.stop()
        expect(page.locator("#connection")).to_contain_text("how things stood")
        forgetful = "import trimtab.streams.kafka.follower as f; f.HISTORY_RECORDS = 0"
        with Served(tmp_path, *flags, **options).patch(forgetful) as heir:
            front.target = heir.start().port
            heir.report(NAME)
            page.reload()
            for entry in "<b>looking</b>", "QualityLow fired", "examples":
                expect(card(page, "Audit trail")).to_contain_text(entry)
            assert lines(page, "Quality over")["Scores, by their own time"][0] > 0.75
            page.goto(paged["generatorURL"])
            page.locator(".incident[open] .traces a").first.click()
            expect(page.get_by_role("row").filter(has_text="Score")).to_contain_text("value=0.4")
            page.goto(paged["annotations"]["runbook_url"])
            expect(page.locator("#QualityLow")).to_be_focused()
        assert not front.strays

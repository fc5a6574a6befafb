from statistics import median

import trimtab
from tests.support.engine import Bench
from tests.support.panel import MEMBERS, Panel
from trimtab.wire.outputs import Alert

CONFIG = {"agents": {"a": {"group": {"members": MEMBERS}}}}


def alerts(panel, engine, rounds):
    played = panel.play(engine, rounds)
    return [(n, o) for n, o in played if isinstance(o, Alert) and o.name == "GroupDivergence"]


def healthy(seed, config=CONFIG, rounds=600, **options):
    panel, engine = Panel(seed, **options), trimtab.Engine(config)
    assert not alerts(panel, engine, rounds)
    return panel, engine


def test_a_falling_member_is_named_in_one_page_that_resolves():
    delays = []
    for seed, member in enumerate(MEMBERS):
        panel, engine = healthy(seed, CONFIG if seed % 2 else None)
        panel.skill[member] = 0.5
        ((delay, page),) = alerts(panel, engine, 300)
        assert (page.severity, page.labels["member"]) == ("page", member)
        assert page.summary.startswith(member) and page.evidence["rounds"]
        panel.skill[member] = 0.85
        assert [alert.state for _, alert in alerts(panel, engine, 400)] == ["resolved"]
        delays.append(delay)
    assert median(delays) <= 200


def test_harder_questions_page_without_blaming_anyone():
    panel, engine = healthy(1, rounds=1500, gap=600)
    panel.skill = dict.fromkeys(MEMBERS, 0.5)
    (_, page), *_ = alerts(panel, engine, 200)
    assert "member" not in page.labels and page.evidence["cause"] == "group"


def test_two_that_fall_together_are_both_named():
    panel, engine = healthy(2)
    panel.skill |= {"a": 0.4, "e": 0.4}
    assert len(alerts(panel, engine, 400)) == 1
    assert sorted(engine.reports()[0].alerts[0].evidence["moved"]) == ["a", "e"]


def test_a_member_that_was_always_weak_is_no_news():
    skill = dict.fromkeys(MEMBERS, 0.85) | {"c": 0.5}
    _, engine = healthy(3, rounds=2000, skill=skill, spread=0.8)
    assert engine.reports()[0].group.baseline.state == "normal"


def test_taking_the_culprit_out_resolves_the_page():
    panel, engine = healthy(4, None)
    panel.skill["c"] = 0.3
    assert alerts(panel, engine, 200)
    del panel.skill["c"]
    assert [alert.state for _, alert in alerts(panel, engine, 600)] == ["resolved"]


def test_accept_adopts_the_change():
    bench, panel = Bench(CONFIG), Panel(5)

    def play(rounds):
        for _ in range(rounds):
            bench.now += 60
            for member, answer in panel.ballots().items():
                bench.send("vote", round=str(panel.number), member=member, answer=answer)

    play(600)
    panel.skill["c"] = 0.4
    play(300)
    bench.restart()
    assert bench.command("accept")[-1].applied
    play(600)
    assert bench.states("GroupDivergence") == ["firing", "resolved"]

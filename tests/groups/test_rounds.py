import random

import msgspec
import pytest

from tests.support.engine import DAY, Bench
from trimtab.wire.config.loader import ConfigError, load_config
from trimtab.wire.outputs import Decision


def group(limits=None, **settings):
    own = {"group": {"members": ["x", "y", "z"], **settings}, "limits": limits}
    return Bench({"agents": {"a": own}})


def vote(bench, round="r", **answers):
    for member, answer in answers.items():
        bench.send("vote", round=round, member=member, answer=answer)


def decisions(bench):
    return [output for output in bench.outputs if isinstance(output, Decision)]


def test_a_round_closes_on_its_last_listed_vote():
    bench = group()
    vote(bench, x="Paris", y="paris.", guest="Rome")
    assert not decisions(bench)
    vote(bench, z="PARIS")
    (decision,) = decisions(bench)
    assert (decision.round, decision.answer, decision.escalate) == ("r", "Paris", False)
    assert decision.conflict["votes"]["guest"] == "Rome"
    assert decision.disagreement == 0.5


def test_a_repeat_counts_once_and_a_changed_vote_replaces():
    bench = group()
    vote(bench, x="A", y="B")
    vote(bench, x="A")
    vote(bench, x="B", z="B")
    assert [(d.answer, d.entropy) for d in decisions(bench)] == [("B", 0)]
    assert bench.report().group.changed_votes == 1


def test_a_timeout_closes_it_and_a_late_vote_never_reopens_it():
    bench = group(timeout="10s")
    vote(bench, x="A", y="A")
    bench.wait(8)
    assert not decisions(bench)
    bench.wait(6)
    vote(bench, z="B", x="A")
    bench.wait(60)
    assert [(d.answer, d.escalate) for d in decisions(bench)] == [("A", False)]
    report = bench.report().group
    assert (report.timeouts, report.late_votes, report.members["z"].missed) == (1, 1, 1)


def test_a_round_stays_closed_long_after_its_votes_are_forgotten():
    bench = group(limits={"traces": 5})
    for number in range(600):
        vote(bench, f"r{number}", x="A", y="A", z="A")
    vote(bench, "r0", x="B", y="B", z="B")
    assert len(decisions(bench)) == 600


def test_in_a_backfill_the_timeout_is_by_event_time():
    bench = group()
    for member, late in ("x", 0), ("y", 5), ("z", 50):
        bench.send("vote", round="r", member=member, answer="A", ts=bench.now - DAY + late)
    assert list(decisions(bench)[0].weights) == ["x", "y"]


@pytest.mark.parametrize(("x", "answer"), [("A", "A"), (None, None)])
def test_too_few_answers_escalate(x, answer):
    bench = group()
    vote(bench, x=x, y=None, z="")
    (decision,) = decisions(bench)
    assert (decision.answer, decision.escalate) == (answer, True)
    report = bench.report().group
    assert report.conflicts[0]["basis"] == "no_quorum"
    assert (report.entropy, report.members["y"].abstained) == (None, 1)


def test_an_outcome_closes_the_round_before_it_is_learnt_from_and_counts_once():
    bench = group()
    vote(bench, x="A", y="A")
    bench.send("outcome", round="r", answer="B", applied="C")
    bench.send("outcome", round="r", answer="A")
    assert [(d.answer, d.applied) for d in decisions(bench)] == [("A", "C")]
    report = bench.report().group
    assert (report.success, report.members["x"].accuracy) == (0, 0)


def test_a_true_answer_and_an_outcome_still_count_hundreds_of_rounds_later():
    bench = Bench({"defaults": {"group": {"members": ["x", "y"]}, "feedback": {"freeze": 0}}})
    for number in range(500):
        for member, answer in ("x", "A"), ("y", "B"):
            bench.send("vote", round=f"r{number}", trace=f"t{number}", member=member, answer=answer)
    bench.restart()
    bench.send("outcome", round="r0", answer="B")
    bench.send("outcome", trace="t0", success=False)
    x, y = bench.report().group.members.values()
    assert (x.accuracy, y.accuracy, x.alpha, y.alpha) == pytest.approx((0, 1, 0.92, 0.92))


def test_the_applied_answer_may_come_first():
    bench = group()
    bench.send("outcome", round="r", applied="A")
    vote(bench, x="A", y="A", z="B")
    assert [d.applied for d in decisions(bench)] == ["A"]


def test_authority_follows_the_votes_segment():
    bench = group(authority={"legal": "z"})
    for member, answer in zip("xyz", "AAB", strict=True):
        bench.send("vote", round="r", member=member, answer=answer, segment="legal")
    assert decisions(bench)[0].answer == "B"
    assert bench.report().group.conflicts[0]["basis"] == "authority"


def test_an_unconfigured_agent_gets_decisions_and_no_action():
    bench = Bench()
    vote(bench, x="A", y="A", z="B")
    bench.wait(40)
    assert [d.answer for d in decisions(bench)] == ["A"]
    assert not bench.actions


def test_members_come_and_go():
    bench = group(members=[], timeout="1s", limits={"names": 3})
    for number in range(600):
        third = "old" if number < 50 else "new"
        vote(bench, f"r{number}", x="A", y="A", **{third: "A"})
        bench.wait(2)
    assert list(bench.actions[-1].weights) == ["new", "x", "y"]


def test_floods_of_rounds_and_members_are_capped_and_spare_the_listed():
    bench = group(limits={"names": 8, "traces": 10})
    for number in range(3000):
        vote(bench, f"junk{number}", **{f"m{number}": "A"})
    vote(bench, x="A", y="A", z="A")
    report = bench.report()
    assert list(decisions(bench)[-1].weights) == ["x", "y", "z"]
    assert report.group.open_rounds <= 10 and len(report.group.members) <= 11
    assert report.counts.overflow > 2000


def test_a_change_of_config_keeps_records_and_its_removal_withdraws_the_weights():
    bench = group(fusion="majority")
    for number in range(60):
        vote(bench, f"r{number}", x="A", y="A", z="B")
    assert len(set(bench.actions[-1].weights.values())) == 1
    bench.restart({"agents": {"a": {"group": {"members": ["x", "y", "z"]}}}})
    bench.wait(20)
    assert bench.actions[-1].weights["z"] < 0.05
    bench.restart(None)
    bench.wait(60)
    assert (bench.actions[-1].weights, bench.actions[-1].fusion) == ({}, None)


@pytest.mark.parametrize("fusion", ["log_odds", "elastic_net"])
def test_restarts_change_no_output_of_a_messy_log(fusion):
    def run(restarts):
        draw = random.Random(1)
        settings = {"group": {"members": list("xyz"), "fusion": fusion}, "feedback": {"freeze": 5}}
        bench = Bench({"defaults": settings | {"limits": {"names": 5, "traces": 6}}})
        for step in range(5000):
            fields = {"round": f"r{step // 6 - draw.choice([0, 0, 0, 1, 9])}", "after": 1}
            fields["answer"] = draw.choice(["A", "a", "A", 1, 1.0, 10**30, True, None, ""])
            if draw.random() < 0.85:
                member = draw.choice(["x", "y", "z", f"g{step // 400}"])
                confidence = draw.choice([None, 0, 0.9, 1])
                bench.send("vote", member=member, confidence=confidence, **fields)
            else:
                bench.send("outcome", success=draw.choice([None, True, False]), **fields)
            if restarts and step % 97 == 0:
                bench.restart()
        return msgspec.json.encode([bench.outputs, bench.report()])

    assert run(restarts=True) == run(restarts=False)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"members": ["x", "x"]}, "twice"),
        ({"members": ["x"], "quorum": 2}, "group.quorum"),
        ({"members": ["x"], "authority": {"*": "y"}}, "'y'"),
        ({"labels": {"yes": ["ok"], "no": ["OK"]}}, "under both"),
        ({"success_target": 0.9}, "elastic_net"),
        ({"timeout": 0}, "group.timeout"),
    ],
)
def test_a_bad_group_is_refused(settings, words):
    with pytest.raises(ConfigError, match=words):
        load_config({"defaults": {"group": settings}})

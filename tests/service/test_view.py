import itertools

from trimtab.streams.service.http.follow import BACKLOG, Followers
from trimtab.streams.service.view import SWEEPS_UNHEARD, View
from trimtab.wire.commands import Command
from trimtab.wire.outputs import Action, Alert, Audit
from trimtab.wire.reports import Counts, Report


def alert(ts, state="firing", summary="", **labels):
    return Alert(
        agent="a",
        ts=ts,
        id=f"{ts}{state}",
        name="QualityLow",
        state=state,
        severity="page",
        since=ts,
        labels={"alertname": "QualityLow", **labels},
        summary=summary,
        evidence={},
    )


def report(ts, *alerts, agent="a"):
    return Report(agent=agent, ts=ts, counts=Counts(), alerts=list(alerts))


def action(seq):
    return Action(agent="a", ts=seq, id=str(seq), seq=seq, ttl=300, reason="")


def fold(items):
    view = View()
    for item in items:
        view.add(item)
    return view


def test_any_order_of_arrival_gives_the_same_alerts():
    story = [alert(1), report(2, alert(1)), alert(3, "resolved"), report(4), alert(5)]
    for length, firing in (2, [alert(1)]), (3, []), (4, []), (5, [alert(5)]):
        for order in itertools.permutations(story[:length]):
            assert fold([*order, *order]).firing() == firing


def test_a_report_refreshes_evidence_and_ends_an_alert_whose_resolve_was_missed():
    assert fold([alert(1), report(1, alert(1, summary="worse"))]).firing()[0].summary == "worse"
    assert fold([alert(1), report(2)]).firing() == []


def test_the_highest_action_stands_and_a_command_is_listed_once():
    command = Command(op="pause", agent="a")
    audit = Audit(agent="a", ts=1, id="c", command=command, applied=True, result="paused")
    view = fold([action(2), audit, action(1), action(2), audit])
    assert (view.actions, view.known_actions()) == ({"a": action(2)}, [action(1), action(2)])
    assert list(view.audit) == [audit]


def test_an_agent_that_is_no_longer_reported_drops_out():
    own = alert(1, partition="0")
    view = fold([report(1, alert(1)), action(1), own])
    for ts in range(SWEEPS_UNHEARD + 1):
        assert "a" in view.reports
        view.add(report(ts, agent="b"))
        view.sweep()
    assert (list(view.reports), view.actions, view.firing()) == (["b"], {}, [own])


def test_a_follower_gets_only_what_it_asked_for_and_is_ended_if_it_never_reads():
    followers = Followers()
    with followers.follow("a", ["action"]) as ours, followers.follow("b", []) as other:
        followers.offer(report(1))
        for seq in range(BACKLOG + 50):
            followers.offer(action(seq))
        items = [ours.get_nowait() for _ in range(ours.qsize())]
        assert (items[0], len(items), items[-1]) == (action(0), BACKLOG + 1, None)
        assert other.empty()

import msgspec
import pytest

T3, T6 = {"tenant": "t3"}, {"tenant": "t6"}


def until_it_fires(agent, where, **changes):
    agent.faults.append((where, changes))
    for _ in range(100):
        if agent.live(0.01).firing():
            return agent
    pytest.fail("nothing fired in a day")


def take_offer(agent, place=0):
    assert agent.command(**msgspec.to_builtins(agent.report().acceptable[place].command))[
        -1
    ].applied


@pytest.mark.parametrize("where", [T3, {"language": "de", "channel": "voice"}, {}], ids=str)
def test_an_accept_that_comes_at_once_still_holds_days_later(agent, where):
    take_offer(until_it_fires(agent, where, quality=-0.3))
    agent.live(1).restart()
    assert (len(agent.live(3).opened()), agent.firing()) == (1, [])


@pytest.mark.parametrize("days", [0.2, 2.5])
def test_an_accepted_slice_that_falls_further_fires_again(agent, days):
    take_offer(agent.strike(T3, 0.5, quality=-0.3))
    assert agent.live(days).firing() == []
    assert agent.strike(T3, 1, quality=-0.75).firing() == [("ScoreDrift", T3)]


@pytest.mark.parametrize("where", [T3, {}], ids=str)
def test_accepting_slow_turns_accepts_the_slow_calls_that_they_told_of(agent, where):
    take_offer(agent.strike(where, 0.4, latency=6))
    assert (len(agent.live(0.2).opened()), agent.firing()) == (1, [])


def test_accepting_the_alert_about_the_whole_leaves_a_slice_s_own(agent):
    agent.strike(T3, 0.4, quality=-0.3)
    agent.faults = [({}, {"quality": -0.2}), (T3, {"quality": -0.5})]
    assert agent.live(0.7).firing() == [("ScoreDrift", T3), ("ScoreDrift", {})]
    take_offer(agent, 1)
    assert agent.live(0.2).firing() == [("ScoreDrift", T3)]


def test_an_undo_leaves_no_later_alert_firing_for_ever(agent):
    take_offer(agent.strike(T3, 0.3, latency=6))
    assert agent.strike(T6, 0.3, quality=-0.4).firing() == [("ScoreDrift", T6)]
    assert agent.command("undo")[-1].applied
    assert ("ScoreDrift", T6) in agent.live(0.3).firing()
    agent.faults.clear()
    assert agent.live(1).firing() == []

"""A real shared cause, where it meets slices, held pages and fallbacks."""

from tests.fleet.cluster import Cluster
from tests.support.engine import DAY, HOUR
from tests.support.rollouts import PLAN, SPARE
from trimtab.client.rollouts import apply_rollout
from trimtab.wire.outputs import Action

THREE = {f"a{n}": ("birch", None) for n in range(3)}


def failing(*_):
    return {"failing": 0.9}


class Mixed(Cluster):
    """Each agent gives birch only a small part of its work."""

    def _turn(self, agent, model, judge, failing=0.01):
        draw = self._random
        model, failing = (model, failing) if draw.random() < 0.15 else ("alder", 0.01)
        error = {"error": "retryable"} if draw.random() < failing else {}
        name = f"{draw.getrandbits(48):x}"
        yield {"type": "call", "agent": agent, "turn": name, "model": model} | error
        yield {"type": "turn", "agent": agent, "id": name} | error


class Following(Cluster):
    """Its agents follow their actions, and only birch is ever at fault."""

    def action(self, agent):
        actions = (o for o in reversed(self.outputs) if type(o) is Action and o.agent == agent)
        return next(actions, None)

    def states(self):
        return {self.report(agent).fallback.state for agent in self.agents}

    def _turn(self, agent, model, judge, failing=0.01):
        name, action, arm = f"{self._random.getrandbits(48):x}", self.action(agent), None
        if action and action.rollout:
            knobs, _, arm = apply_rollout(action, True, {"model": model}, None, name, {})
            model = knobs["model"]
        failed = self._random.random() < (failing if model == "birch" else 0.01)
        error = {"error": "retryable"} if failed else {}
        yield {"type": "call", "agent": agent, "turn": name, "model": model} | error
        yield {"type": "turn", "agent": agent, "id": name, "conversation": name, "arm": arm} | error


def test_a_models_slice_names_the_source_and_ends_before_the_shared_cause():
    fleet = Mixed(THREE).run(26 * HOUR, 600, turns=12).run(HOUR, 30, failing, turns=8)
    sliced = fleet.firing("ErrorRateHigh").values()
    assert [(a.labels["incident"], a.labels["shared"]) for a in sliced] == [
        ("1", "model=birch")
    ] * 3
    assert fleet.named() == dict.fromkeys(THREE, "model=birch")
    fleet.restart()
    fleet.run(4 * HOUR, 120, turns=10)
    [end] = {alert.ts for alert in fleet.alerts(state="resolved")}
    own = [each for each in fleet.alerts("ErrorRateHigh", "resolved") if each.severity == "page"]
    assert len(own) == 3 and end >= max(alert.ts for alert in own)


def test_pages_that_are_held_for_a_relapse_do_not_keep_a_shared_cause_open():
    """For as long as it is open, the routes hold back these agents' other pages."""
    fleet = Cluster(THREE).run(2 * HOUR, 120, turns=5)
    for outage in 1, 2:
        assert len(fleet.run(300, 5, failing).named()) == 3
        fleet.run(2 * HOUR, 60, turns=4)
        assert (fleet.named(), fleet.firing("ErrorRateHigh")) == ({}, {})
        assert len(fleet.alerts()) == 3 * outage


def test_fallbacks_serve_through_a_shared_outage_and_hand_back_after_each():
    fleet = Following(THREE, 2, {"defaults": {"fallback": SPARE}}).run(2 * HOUR, 120, turns=5)
    for _ in range(2):
        fleet.run(HOUR / 2, 30, failing, turns=6).restart()
        fleet.run(HOUR / 2, 60, failing, turns=6)
        assert fleet.states() == {"serving"}
        assert fleet.named() == dict.fromkeys(THREE, "model=birch")
        assert "Fallback spare takes" in fleet.firing()["a0"].summary
        fleet.run(12 * HOUR, 600, turns=50)
        assert (fleet.states(), fleet.named()) == ({"standby"}, {})
    assert fleet.run(HOUR / 2, 30, failing, turns=6).action("a0").rollout.state == "serving"
    fleet.command("forget", "a0")
    assert fleet.action("a0").rollout is None
    fleet.agents = {agent: THREE[agent] for agent in ("a1", "a2")}
    assert fleet.run(600, 60, failing, turns=6).named().keys() == fleet.agents.keys()


def test_a_judge_that_the_fleet_blames_holds_a_ramp_and_calls_for_no_spare():
    agents = {f"a{n}": (f"m{n}", "critic") for n in range(4)}
    config = {"agents": {"a0": {"fallback": SPARE, "floor": 0.7}, "a1": {"rollout": PLAN}}}
    fleet = Cluster(agents, config=config).run(2 * DAY, HOUR, turns=4)
    fleet.run(8 * HOUR, HOUR / 4, lambda *_: {"quality": 0.5}, turns=4)
    assert fleet.named()["a0"] == "judge=critic" and fleet.firing("QualityLow")
    assert fleet.report("a0").fallback.state == "standby"
    assert fleet.report("a1").rollout.hold == "judge critic has drifted"


def test_an_agent_that_joins_after_it_has_worsened_is_in_the_same_notification():
    fleet = Cluster(THREE).run(2 * HOUR, 120, turns=5)
    fleet.run(HOUR, 60, lambda *_: {"failing": 0.3}, turns=8).run(HOUR, 60, failing, turns=8)
    fleet.agents = THREE | {"late": ("birch", None)}
    alerts = fleet.run(HOUR / 2, 60, failing, turns=8).firing()
    [times] = {alert.evidence.get("worsened") for alert in alerts.values()}
    assert len(alerts) == 4 and times

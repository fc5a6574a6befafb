"""The commands and the fallback, through a real service and the real client."""

import pytest

from tests.support.processes import wait_until
from tests.support.steering import steered
from trimtab import connect

OWN = {"examples": 3}


@pytest.fixture
def service(serve):
    served = serve(config=steered(action_ttl="6s"))
    served.send({"type": "score", "agent": "a", "value": 0.5, "effort": 0.2} for _ in range(8))
    served.wait_for(lambda: served.action("a"), "the first action")
    return served


def knobs(tab):
    with tab.turn() as turn:
        return dict(turn.knobs)


def test_commands_reach_the_agent_which_falls_back_when_the_service_is_killed(service):
    def says(*arguments, code=0):
        result = service.cli(*arguments)
        assert result.returncode == code, result
        return result.stdout + result.stderr

    with connect(service.url, agent="a", knobs=OWN) as tab:
        assert "for 3600s (deploy)" in says("pause", "a", "--for", "1h", "--reason", "deploy")
        assert "not declared" in says("set", "a", "--knob", "heat=1", code=1)
        assert "--effort, --knob or --mode" in says("set", "a", code=2)
        assert "examples set to 1 " in says("set", "a", "--knob", "examples=1")
        wait_until(lambda: knobs(tab) == {"examples": 1}, "the set knob")
        assert "control resumed" in says("resume", "a")
        wait_until(lambda: knobs(tab)["examples"] > 3, "the controller's knob")

        service.child.kill()
        wait_until(lambda: knobs(tab) == OWN, "the agent's own knobs")
        assert tab.action is None

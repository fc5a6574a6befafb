"""The client against the real service, over HTTP."""

import threading

import trimtab
from tests.support.processes import wait_until

AGENT = "support/eu ?#"  # must survive being part of a URL
KNOBS = {"control": {"setpoint": 0.8, "knobs": {"examples": {"from": 1, "to": 10}}}}
TOKENS = {"TRIMTAB_AGENT_TOKEN": "agents-" * 4, "TRIMTAB_OPERATOR_TOKEN": "operator-" * 4}


def test_events_wait_out_a_crash_and_actions_resume_after_it(serve, caplog, monkeypatch):
    service = serve(config={"defaults": KNOBS}, variables=TOKENS)
    monkeypatch.setattr("trimtab.client.transport.Outage.LONGEST_PAUSE", 0.05)
    monkeypatch.setenv("TRIMTAB_AGENT_TOKEN", TOKENS["TRIMTAB_AGENT_TOKEN"])
    before = set(threading.enumerate())
    with trimtab.connect(service.url, AGENT, knobs={"examples": 3}) as tab:
        assert tab.ready(60)
        for value in 0.5, 7, 0.6:
            tab.score(value)
        assert tab.flush(60)
        assert tab.stats == (2, 0, 0, 1)
        assert "rejected an event (1 so far): value" in caplog.text

        service.child.kill()
        for _ in range(100):
            tab.score(0.8)
        service.start()
        assert service.report(AGENT, events=102)["counts"]["scores"] == 102
        service.post("/v1/commands", {"op": "set", "agent": AGENT, "effort": 1.0})
        service.wait_for(lambda: tab.turn().knobs == {"examples": 10})
    wait_until(lambda: set(threading.enumerate()) <= before, "the threads to end", timeout=20)

    with trimtab.connect(service.url, AGENT, token="wrong") as stranger:
        stranger.score(1.0)
        wait_until(lambda: "HTTP 401" in caplog.text)
        assert (stranger.close(0), stranger.action) == (False, None)

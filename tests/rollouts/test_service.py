"""The command line and the real client, against a running service."""

import json

import trimtab


def test_a_rollout_is_started_survives_a_kill_and_is_rolled_back(serve, runtime):
    options = {"variables": {"TRIMTAB_OPERATOR_TOKEN": "operators"}, **runtime}
    service = serve(config={"agents": {"support": {}}}, **options)
    started = service.cli("rollout", "start", "support", "prompt-v2", "--knob", "prompt=v2")
    assert "started on 10%" in started.stdout, started.stderr
    service.child.process.kill()
    service.child.wait()
    service.start()

    with trimtab.connect(service.url, agent="support", knobs={"prompt": "v1"}) as tab:
        service.wait_for(lambda: tab.action and tab.action.rollout, "the rollout")
        for number in range(400):
            with tab.turn(conversation=f"c{number}") as turn:
                turn.score((0.3 if turn.knobs["prompt"] == "v2" else 0.8) + number % 5 / 50)
        service.wait_for(lambda: tab.action.rollout.state == "rolled_back", "the rollback")

    service.wait_for(lambda: service.report("support")["rollout"]["state"] == "rolled_back")
    shown = service.cli("rollout", "status", "support").stdout
    assert shown.startswith("Rollout prompt-v2 (prompt=v2): rolled back as its quality was 0.3")
    assert "the limit is -0.03" in shown
    assert json.loads(service.cli("rollout", "status", "support", "--json").stdout)["rollout"]
    assert service.firing("RolloutFailed")

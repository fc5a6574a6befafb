import time


def test_accept_through_the_command_line_and_a_real_service(serve):
    served, start = serve(), time.time() - 600
    values = [0.85, 0.95] * 200 + [0.4, 0.6] * 100
    served.send(
        [{"type": "score", "agent": "a", "ts": start + i, "value": v} for i, v in enumerate(values)]
    )
    served.wait_for(lambda: served.firing("ScoreDrift"))
    assert served.cli("accept", "a", "--metric", "tone").returncode == 1
    accepted = served.cli("accept", "a", "--reason", "a cheaper model")
    assert (accepted.returncode, "is the new baseline" in accepted.stdout) == (0, True)
    served.wait_for(lambda: not served.firing("ScoreDrift"))

"""A trail that is too long to stay in memory."""

import random
from urllib.parse import quote

NAME = "a/b 客服"
OFTEN = (
    "import trimtab.streams.kafka.owner as k, trimtab.streams.embedded.runtime as e\n"
    "k.CHECKPOINT_SECONDS = e.CHECKPOINT_EVERY = 0.3; k.BUSY_BYTES = 0"
)
SCORE = {"type": "score", "agent": NAME, "value": 0.5}


def test_the_console_reads_all_of_it_from_the_agents_own_worker(runtime, serve):
    options = {"variables": {"TRIMTAB_OPERATOR_TOKEN": "secret"}, **runtime}
    service, draw = serve(patch=OFTEN, **options), random.Random(0)
    service.send([SCORE])
    service.report(NAME, events=1)
    reasons = [draw.randbytes(500).hex() for _ in range(20)]
    for reason in reasons:
        service.post("/v1/commands", {"op": "accept", "agent": NAME, "reason": reason})

    def shown():
        past = service.get(f"/console/data/past?name={quote(NAME, safe='')}")
        return [entry["command"]["reason"] for entry in past["commands"]]

    service.wait_for(lambda: shown() == reasons, "the whole trail")
    service.child.stop()
    service.start().report(NAME)
    assert shown() == reasons

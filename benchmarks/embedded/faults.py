"""Kills the embedded service and fills its disk under traffic, then checks what it kept.

    python -m benchmarks.embedded.faults [--faults 100] [--seed 1]

Events have no ids, so the engine cannot hide a record that the runtime applied twice. Linux only.
"""

import contextlib
import http.client
import json
import random
import resource
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import click
import msgspec

from tests.support.service import Served
from trimtab.processors.engine.partition import Partition
from trimtab.streams.embedded.past import revive
from trimtab.streams.embedded.store import Reader
from trimtab.wire.config.loader import load_config
from trimtab.wire.outputs import Alert

KNOBS = {"examples": {"from": 1, "to": 10}}
CONFIG = {"defaults": {"window": "5s", "floor": 0.6, "control": {"setpoint": 0.85, "knobs": KNOBS}}}
AGENTS = 4
BATCH = 5
SPELL = 20  # seconds for which an agent stays good, or bad


class Sender(threading.Thread):
    """Each batch is sent once, and is told apart by its `case`."""

    def __init__(self, service, agent):
        super().__init__(daemon=True)
        self.service, self.agent, self.done = service, agent, False
        self.statuses = {}

    def run(self):
        while not self.done:
            case = f"{self.agent}/{len(self.statuses)}"
            value = 0.9 if time.time() // SPELL % 2 else 0.3
            batch = [{"type": "score", "agent": self.agent, "value": value, "case": case}] * BATCH
            self.statuses[case] = None
            with contextlib.suppress(OSError, http.client.HTTPException):
                self.statuses[case] = self.service.request("/v1/events", batch).status
            time.sleep(0.02)


def kill(service, chance):
    service.child.kill()
    service.start()


def stop(service, chance):
    assert service.child.stop() == 0
    service.start()


def kill_while_stopping(service, chance):
    """A stop writes a checkpoint, so this is aimed at one."""
    service.child.process.terminate()
    time.sleep(chance.uniform(0, 0.05))
    kill(service, chance)


def fill_disk(service, chance):
    """Then it gets room again, or is killed, or has to stop without a checkpoint."""
    process, unlimited = service.child.process.pid, resource.RLIM_INFINITY
    resource.prlimit(process, resource.RLIMIT_FSIZE, (10_000, unlimited))
    service.wait_for(lambda: service.request("/readyz").status == 503)
    if end := chance.choice([None, None, kill, stop]):
        end(service, chance)
    else:
        resource.prlimit(process, resource.RLIMIT_FSIZE, (unlimited, unlimited))


def verify(folder, statuses):
    """Compares the file with the senders' ledger, and with an undisturbed replay of its log."""
    with contextlib.closing(Reader(folder)) as reader:
        rows = [row for page in reader.pages() for row in page]
        stored, past = reader.state(), [revive(body) for body in reader.past()]
    logged = Counter(e["case"] for *_, r in rows if r.startswith(b"[") for e in json.loads(r))
    assert set(logged.values()) == {BATCH}, "a batch is in the log twice, or in part"
    for case, status in statuses.items():
        assert status is None or (case in logged) == (status == 200), f"{case} was told {status}"

    config = load_config(CONFIG)
    replayed, recovered = Partition(config), Partition(config, stored)
    for offset, arrival, record in rows:
        replayed.apply(record, arrival, offset)
    assert sum(agent.counts.events for agent in recovered.agents.values()) == logged.total()
    for key, value in replayed.checkpoint().items():
        assert key.startswith("blob/") or _plain(stored[key]) == _plain(value), f"{key} differs"
    alerts = [output.id for output in replayed.outputs if isinstance(output, Alert)]
    assert [item.id for item in past if isinstance(item, Alert)] == alerts, "the alerts differ"
    return logged.total(), len(alerts)


def _plain(state):
    return msgspec.msgpack.decode(state)


@click.command(help=__doc__)
@click.option("--faults", default=100)
@click.option("--seed", default=1)
def main(faults, seed):
    chance = random.Random(seed)
    plan = chance.choices([kill, stop, kill_while_stopping, fill_disk], [3, 1, 2, 3], k=faults)
    with tempfile.TemporaryDirectory() as folder:
        # A child prints its log as it ends.
        with contextlib.redirect_stdout(None), Served(Path(folder), config=CONFIG) as service:
            service.start()
            senders = [Sender(service, f"agent-{n}") for n in range(AGENTS)]
            for sender in senders:
                sender.start()
            for fault in plan:
                time.sleep(chance.uniform(0.1, 1))
                fault(service, chance)
            for sender in senders:
                sender.done = True
                sender.join()
        statuses = {case: status for each in senders for case, status in each.statuses.items()}
        events, alerts = verify(service.data, statuses)
    print(f"faults: {dict(Counter(fault.__name__ for fault in plan))}")
    print(f"answers: {dict(Counter(statuses.values()))}")
    print(f"{events} events and {alerts} alerts: none lost, none twice; state equals a replay")


if __name__ == "__main__":
    main()

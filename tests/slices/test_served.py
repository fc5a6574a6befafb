import time

from tests.support.engine import DAY
from tests.support.tenants import Tenants


class History(Tenants):
    """Collects its events, dated, instead of applying them."""

    def __init__(self, days):
        super().__init__(per_day=300)
        self.now, self.events = time.time() - days * DAY, []

    def send(self, type, *, after=0.0, **fields):
        self.now += after
        self.events.append({"type": type, "agent": "a", "ts": self.now, **fields})


def test_loaded_history_pages_for_a_tenant_that_can_be_compared_and_accepted(serve):
    events = History(7).live(6).strike({"tenant": "t3"}, 1, quality=-0.4).events
    service = serve(patch="import trimtab.processors.engine.agent as a; a.BUSY_TICK = a.MUTE = 1.0")
    for first in range(0, len(events), 2000):
        service.send(events[first : first + 2000])
    (page,) = service.wait_for(lambda: service.firing("ScoreDrift"))
    assert page["evidence"]["where"] == {"tenant": "t3"}

    service.report("a", len(events))
    rows = service.cli("status", "a", "--by", "tenant").stdout.splitlines()
    assert rows[0].split()[:5] == ["tenant", "Volume", "Share", "Quality", "Errors"]
    (now, usual) = next(row for row in rows if row.startswith("t3")).split()[4:6]
    assert float(now) < 0.5 < 0.7 < float(usual.strip("()"))
    assert "it has channel, language" in service.cli("status", "a", "--by", "tenent").stderr

    assert "tenant t3 is the new" in service.cli("accept", "a", "--where", "tenant=t3").stdout
    service.wait_for(lambda: not service.firing("ScoreDrift"))

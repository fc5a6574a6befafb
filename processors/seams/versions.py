"""Which versions of an agent are running, which is the busiest, and which have been replaced."""

from msgspec import Struct

from trimtab.core.units import HOUR
from trimtab.wire.reports import VersionReport

REPLACED_AFTER = HOUR  # of work only from other versions
SHARE_MEMORY = 500.0  # turns over which shares are taken
RECENT_MEMORY = 20.0  # turns, over which a switch of all traffic is seen
SWITCHED = 0.8  # share of those; an even split comes so far by chance once in thousands


class Version(Struct, gc=False):
    first_seen: float
    last_seen: float
    work: float = 0.0
    others_since: float | None = None  # the first work by another version after its own last
    replaced: bool = False
    recent: float = 0.0  # its share of the latest turns


class Versions(Struct):
    known: dict[str, Version] = {}
    busiest: str | None = None

    def note_work(self, name: str, ts: float, cap: int) -> bool:
        """False if there is no room for another version."""
        version = self.known.get(name)
        if version is None:
            if len(self.known) >= cap and not self._forget_one():
                return False
            version = self.known[name] = Version(ts, ts)
        version.work += 1
        if ts > version.last_seen:
            version.last_seen, version.others_since, version.replaced = ts, None, False
        elif ts < version.first_seen:
            version.first_seen = ts
        leader = self.known.get(self.busiest or "")
        if len(self.known) > 1:
            self._age_others(version, ts)
            if leader and ts > leader.last_seen - REPLACED_AFTER:  # else it is a backfill's
                self._follow_switch(version, leader)
        if leader is None or (not version.replaced and version.work > _standing(leader)):
            self.busiest = name
        if version.work >= SHARE_MEMORY:
            for each in self.known.values():
                each.work /= 2
        return True

    def is_replaced(self, name: str | None) -> bool:
        return name in self.known and self.known[name].replaced

    def report(self) -> dict[str, VersionReport]:
        total = sum(_standing(version) for version in self.known.values()) or 1.0
        return {
            name: VersionReport(v.first_seen, v.last_seen, _standing(v) / total, v.replaced)
            for name, v in self.known.items()
        }

    def _age_others(self, working: Version, ts: float) -> None:
        for version in self.known.values():
            if version is not working and not version.replaced and ts > version.last_seen:
                if version.others_since is None:
                    version.others_since = ts
                version.replaced = ts - version.others_since >= REPLACED_AFTER

    def _follow_switch(self, working: Version, leader: Version) -> None:
        """Once nearly all traffic has moved, the shares from before say nothing."""
        for version in self.known.values():
            version.recent += ((version is working) - version.recent) / RECENT_MEMORY
        if working is not leader and working.recent > SWITCHED:
            for version in self.known.values():
                version.work = version.recent * RECENT_MEMORY

    def _forget_one(self) -> bool:
        oldest = min(self.known, key=lambda name: self.known[name].last_seen)
        if replaced := self.known[oldest].replaced:
            del self.known[oldest]
        return replaced


def _standing(version: Version) -> float:
    return 0.0 if version.replaced else version.work

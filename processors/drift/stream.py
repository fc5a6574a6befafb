"""One judge's scores of one metric, and the canaries among them."""

from msgspec import Struct, field

from trimtab.processors.drift.sources import Sittings
from trimtab.processors.drift.track import Track
from trimtab.processors.monitor import Monitor
from trimtab.processors.monitor.monitor import NEWS
from trimtab.processors.seams.versions import Versions

UNVERSIONED = ""  # the incumbent, when the baseline was learnt before any score had a version
TAKEOVER = 0.9  # share of the scores with which a version replaces that
MAX_CANARIES = 4
MAX_JUDGE_VERSIONS = 8
GONE_GAPS, GONE_SCORES = 10, 50  # a canary has gone once others have had its turn this often


class Stream(Struct):
    """Every score goes to `whole`, except those of a version that is known to differ."""

    whole: Track = field(default_factory=Track)
    canaries: dict[str, Track] = {}
    withdrawn: dict[str, float] = {}  # bad canaries that have gone, and when they last worked
    incumbent: str | None = None  # the version that the baseline describes
    count: int = 0  # of scores while there were canaries
    tidied: tuple[int, float] = (0, 0.0)  # the scores so far, and when they last grew
    judge_versions: dict[str, float] = {}  # when each was first seen
    judge_bias: float = 0.0  # how much of the judge's known bias is already in the baseline
    sources: Sittings = field(default_factory=Sittings)
    scale: tuple[float, float] | None = None  # that the newest score stated

    def tracks(self) -> list[tuple[str | None, Track]]:
        return [(None, self.whole), *self.canaries.items()]

    def weigh(self, source: str, ts: float, value: float) -> float | None:
        """The score to count now for this source, if any."""
        sources, whole = self.sources, self.whole
        if sources.passing == 1 and sources.ends_opening(source, whole.count) and not whole.cause:
            whole = self.whole = Track(
                Monitor(days=whole.monitor.days)
            )  # one person is no baseline
        return sources.weigh(source, ts, value, whole.tame)

    def canary(self, version: str, ts: float) -> Track | None:
        """The track that checks `version` by itself, if it needs one."""
        main, track = self.whole.monitor, self.canaries.get(version)
        if self.incumbent is None:
            self.incumbent = UNVERSIONED if main.baseline else version
            if not main.baseline:
                return None
        if main.incident and self.whole.is_urgent() and not (track and track.cause):
            return None  # one page is enough
        if track is None:
            if not main.baseline or ts < main.newest - NEWS or len(self.canaries) >= MAX_CANARIES:
                return None
            track = Track(Monitor(days=main.days, borrowed=True), first=self.count)
            self.canaries[version] = track
        if track.monitor.borrowed:
            track.monitor.borrow(main)
        track.last = self.count
        return track

    def drop_quiet_canaries(self) -> None:
        """What they gathered while the whole was drifting would outlive its recovery."""
        self.canaries = {name: track for name, track in self.canaries.items() if track.apart}

    def follow_releases(self, versions: Versions) -> list[str]:
        """Promote the version that has taken over, and drop those that have gone. Gives those."""
        gone = []
        for name, track in self.canaries.items():
            gap = (track.last - track.first + 1) / max(track.count, 1)
            running = name in versions.known and not versions.is_replaced(name)
            running &= self.incumbent != UNVERSIONED  # work with no version replaces none
            if not running and self.count - track.last > GONE_GAPS * gap + GONE_SCORES:
                gone.append(name)
        for name in gone:
            if (track := self.canaries.pop(name)).cause:
                self.withdrawn = dict([*self.withdrawn.items()][1 - MAX_CANARIES :])
                self.withdrawn[name] = max(track.monitor.newest, _last_work(name, versions))
        leader = versions.busiest
        if leader is None or leader == self.incumbent:
            return gone
        heir = self.canaries.get(leader)
        retired = self.incumbent not in versions.known or versions.is_replaced(self.incumbent)
        if self.incumbent == UNVERSIONED:
            scores = self.count - heir.first if heir else 0
            retired = heir is not None and scores > GONE_SCORES and heir.count > TAKEOVER * scores
        if retired and not (heir and heir.cause):
            if heir and heir.apart and not self.whole.cause:
                self.whole = heir  # it was accepted, so its baseline is now the agent's
            self.incumbent = leader
            self.canaries.pop(leader, None)
        return gone

    def note_judge_version(self, name: str, ts: float) -> None:
        known = self.judge_versions
        known[name] = min(ts, known.get(name, ts))
        if len(known) > MAX_JUDGE_VERSIONS:
            del known[min(known, key=known.__getitem__)]


def _last_work(name: str, versions: Versions) -> float:
    return versions.known[name].last_seen if name in versions.known else 0.0

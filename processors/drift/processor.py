"""`ScoreDrift`: each judge's scores against their baseline, and who moved them."""

from typing import Any

from msgspec import Struct, structs, to_builtins

from trimtab.core.units import DAY, HOUR
from trimtab.core.wording import moment
from trimtab.processors.drift import explain
from trimtab.processors.drift.anchors import AnchorScores
from trimtab.processors.drift.attribution import UNKNOWN
from trimtab.processors.drift.judges import Anchors, Judges, Key
from trimtab.processors.drift.stream import Stream
from trimtab.processors.drift.track import Track
from trimtab.processors.monitor import evidence, summarise
from trimtab.processors.seams.admitted import Scored
from trimtab.processors.seams.processor import Processor
from trimtab.processors.seams.room import JUDGES, Use, too_many
from trimtab.wire.commands import Command
from trimtab.wire.reports import Report
from trimtab.wire.reports.drift import DriftReport

EXPLAIN_GROWTH = 0.1  # the cause is worked out again once an incident has this many more scores
FEWEST_SCORES, MOST_SCORES = 10, 500  # the bounds on that
RECOVERING_SCORES = 40  # with this many calm scores, an incident's figures are no longer its own
TIDY_EVERY = 6 * HOUR
ANCHORS_PER_TICK, ANCHORS_AT_ONCE = 8, 50  # new anchor scores that are worth a check


class DriftState(Struct):
    streams: dict[Key, Stream] = {}
    anchors: Anchors = {}
    tidied: float = 0.0
    blamed: list[str] = []  # judges, as the fleet had them at the last tick


class Drift(Processor[DriftState]):
    key = "drift"
    State = DriftState
    accepts = ("ScoreDrift", "JudgeDrift")
    selectors = ("metric", "judge", "member", "version")
    reads = ("blamed_judges",)
    writes = ("baseline_means", "judge_offsets", "judge_shifts", "judge_bounds", "drifting_judges")
    recalls = ("promotion",)

    def on_score(self, score: Scored, ts: float) -> None:
        key = score.metric, score.judge, score.part
        stream = self.state.streams.get(key) or self._open(key)
        if stream is None:
            return
        if score.judge_version and ts < stream.judge_versions.get(score.judge_version, ts + 1):
            stream.note_judge_version(score.judge_version, ts)
        version, cap = score.version, self.settings.limits.names
        if stream.canaries:
            stream.count += 1
        stream.scale = score.scale
        value: float | None = score.value
        if score.conversation is None:
            stream.sources.passing += 1
        else:
            value = stream.weigh(score.conversation, ts, score.value)
        if version is not None and version != stream.incumbent:
            if ts <= stream.withdrawn.get(version, -1.0):
                return  # a judge's backlog must not page again for what was rolled back
            canary = stream.canary(version, ts)
            if canary is not None:
                if canary.add(score, value, ts, cap):
                    self._update(key, version, canary)
                if canary.ledger.refused:
                    self._count_refused(canary)
                if canary.apart:
                    return
        if stream.whole.add(score, value, ts, cap):
            self._update(key, None, stream.whole)
        if stream.whole.ledger.refused:
            self._count_refused(stream.whole)

    def on_anchor(self, score: Scored, ts: float) -> None:
        known, key = self.state.anchors, (score.metric, score.judge)
        stream = self.state.streams.get((*key, None)) or self._open((*key, None))
        if stream is None:
            return
        if score.judge_version:
            stream.note_judge_version(score.judge_version, ts)
        stream.scale = score.scale
        stream.tidied = (stream.whole.count, self.context.clock.now)
        anchors = known[key] = known.get(key) or AnchorScores()
        anchors.add(score.anchor or "", ts, score.value)
        if anchors.unchecked >= ANCHORS_AT_ONCE:
            self._check_judge(*key)

    def tick(self) -> None:
        context, state, now = self.context, self.state, self.context.clock.now
        for (metric, judge), anchors in state.anchors.items():
            if anchors.unchecked >= (1 if now - anchors.checked > 6 * HOUR else ANCHORS_PER_TICK):
                self._check_judge(metric, judge)
        if state.blamed or context.readings.blamed_judges:
            self._follow_fleet()
        means = context.readings.baseline_means
        for key, stream in state.streams.items():
            for version, track in stream.tracks():
                if track.monitor.settle():
                    self._update(key, version, track)
            if stream.incumbent is not None:
                for version in stream.follow_releases(context.versions):
                    context.alerts.resolve("ScoreDrift", **_labels(key, version))
            if key[2] is None and (baseline := stream.whole.monitor.baseline):
                means.setdefault(key[0], {})[key[1]] = baseline.mean - stream.judge_bias
        if now - state.tidied > TIDY_EVERY:
            self._tidy(now)

    def command(self, command: Command) -> str | None:
        if command.op != "accept" or command.alert not in (None, "ScoreDrift", "JudgeDrift"):
            return None
        done = []
        of_judge = command.alert == "JudgeDrift" or (command.judge and command.alert is None)
        if of_judge and not (command.version or command.member):
            done += [self._recalibrate(*key) for key in self.state.anchors if _names(command, key)]
        if command.alert != "JudgeDrift" and not any(done):
            for key, stream in self.state.streams.items():
                if _names(command, key) and command.member in (None, key[2] or ""):
                    tracks = [t for t in stream.tracks() if command.version in (None, t[0] or "")]
                    done += [self._accept(key, *each) for each in tracks]
        return "; ".join(filter(None, done)) or None

    def report(self, report: Report) -> None:
        report.drift = [
            DriftReport(
                **structs.asdict(summarise(track.monitor)),
                **_labels(key, version),
                cause=track.cause,
                split=track.split,
                anchors=self._judges.report(key),
            )
            for key, stream in self.state.streams.items()
            for version, track in stream.tracks()
        ]

    @property
    def _judges(self) -> Judges:
        return Judges(self.context, self.state.streams, self.state.anchors)

    def _count_refused(self, track: Track) -> None:
        self.context.counts.overflow += 1
        self.context.room.blame(too_many("segments", "names"))
        track.ledger.refused = 0

    def _open(self, key: Key) -> Stream | None:
        if len(streams := self.state.streams) >= self._capacity():
            if not (idle := self.context.room.displaced(JUDGES, key, streams, self._use)):
                self.context.counts.overflow += 1
                return None
            for version, _ in streams[idle].tracks():
                self.context.alerts.resolve("ScoreDrift", **_labels(idle, version))
            self._forget(idle)
        stream = self.state.streams[key] = Stream()
        stream.whole.monitor.days = self.settings.baseline_days
        return stream

    def _use(self, key: Key, stream: Stream) -> Use:
        whole, anchors = stream.whole, self.state.anchors.get(key[:2])
        last = max(whole.monitor.last, whole.monitor.newest, anchors.last_seen if anchors else 0.0)
        count = whole.count + (anchors.items + anchors.unchecked if anchors else 0)
        return count, self.context.clock.now - last

    def _capacity(self) -> int:
        settings = self.settings
        return settings.limits.streams * (1 + len({*settings.members, *settings.pipeline}))

    def _update(self, key: Key, version: str | None, track: Track) -> None:
        """Bring the alert into line with the monitor."""
        stream, incident = self.state.streams[key], track.monitor.incident
        if incident is None:
            if track.cause is not None:
                track.end()
                self.context.alerts.resolve("ScoreDrift", **_labels(key, version))
                if version is None:
                    stream.drop_quiet_canaries()
        elif track.cause is None or track.onset != incident.onset:
            track.begin(incident, stream.whole)
            if version is not None:
                stream.whole.monitor.start_afresh()  # the canary has explained its evidence
            self._fire(key, version, track)
        elif incident.calm.n < RECOVERING_SCORES:
            self._fire(key, version, track)

    def _fire(self, key: Key, version: str | None, track: Track) -> None:
        incident, context = track.monitor.incident, self.context
        assert incident
        (metric, judge, member), onset = key, incident.onset
        elsewhere = self._judges.shift_elsewhere(key) if incident.kind != "rose" else None
        track.attribute(elsewhere or self._judges.shift_since(key, onset))
        if elsewhere and track.cause == UNKNOWN:
            track.cause = "judge"
        more = min(max(int(EXPLAIN_GROWTH * incident.shifted.n), FEWEST_SCORES), MOST_SCORES)
        track.explain_at = track.count + more

        changes = explain.version_changes(onset, context.versions)
        if canary := context.versions.known.get(version or ""):
            changes = [{"version": version, "since": canary.first_seen}]
        sign = 1 if incident.kind == "rose" else -1
        found = evidence(track.monitor) | {
            "cause": track.cause,
            "split": to_builtins(track.split),
            "version_changes": changes,
            "judge_version_changes": self._judges.version_changes(metric, judge, onset),
            "segments": explain.worst_segments(track.before, track.after, sign),
            "traces": track.examples.of(incident),
        }
        found |= explain.in_own_scale(self._judges.scale(key), found) | explain.deepening(
            track.monitor
        )
        if elsewhere:
            found["shared"] = True
        if self._judges.is_human(judge):
            found["human"] = True
        whose = " ".join(filter(None, (context.agent, member, version and f"version {version}")))
        if (setpoint := self._steered_to(key, track)) is not None:
            found["setpoint"] = setpoint
        is_expected = setpoint is not None or self._was_promoted_to(track)
        context.alerts.fire(
            "ScoreDrift",
            explain.summary(f"The {metric} of {whose}", judge, found),
            found,
            severity=None if track.is_urgent() and not is_expected else "ticket",
            depth=0.0 if incident.kind == "rose" else incident.depth,
            **_labels(key, version),
        )

    def _was_promoted_to(self, track: Track) -> bool:
        """Whether scores fell as a rollout was promoted, and only by the loss that it had shown."""
        promotion, monitor = self.context.readings.promotion, track.monitor
        if not (promotion and monitor.incident and monitor.baseline):
            return False
        when, loss = promotion
        is_then = abs(monitor.incident.onset - when) < DAY
        return is_then and track.rests_at(monitor.baseline.mean - loss)

    def _steered_to(self, key: Key, track: Track) -> float | None:
        """The setpoint, if the controller was asked to bring the scores down to where they are."""
        member = self.settings.members.get(key[2] or "")
        control = self.settings.control if key[2] is None else member and member.control
        if not control or control.shadow or not control.knobs or control.setpoint is None:
            return None
        weighted = key[0] in self.settings.metric_weights
        return control.setpoint if weighted and track.rests_at(control.setpoint) else None

    def _follow_fleet(self) -> None:
        state, blamed = self.state, list(self.context.readings.blamed_judges)
        changed, state.blamed = {*state.blamed} ^ {*blamed}, blamed
        for key, stream in state.streams.items():
            for version, track in stream.tracks() if key[1] in changed else ():
                self._update(key, version, track)
        self._judges.tell()

    def _check_judge(self, metric: str, judge: str) -> None:
        self._judges.check(metric, judge)
        for key, stream in self._judges.streams_of(metric, judge):
            for version, track in stream.tracks():
                self._update(key, version, track)
        self._judges.tell()

    def _accept(self, key: Key, version: str | None, track: Track) -> str | None:
        incident, anchors = track.monitor.incident, self.state.anchors.get(key[:2])
        if incident is None:
            return None
        track.monitor.accept()
        if anchors and version is None:
            self.state.streams[key].judge_bias = anchors.bias
        self._update(key, version, track)
        whose = f" of version {version}" if version else ""
        return f"{key[0]}{whose} by {key[1]} since {moment(incident.onset)} is the new baseline"

    def _recalibrate(self, metric: str, judge: str) -> str | None:
        anchors = self.state.anchors[metric, judge]
        if anchors.onset is None:
            return None
        self.context.alerts.resolve("JudgeDrift", metric=metric, judge=judge)
        shift = anchors.recalibrate()
        for key, stream in self._judges.streams_of(metric, judge):
            for version, track in stream.tracks():
                if "agent" in (track.cause or ""):
                    continue  # a new judge does not excuse the agent
                if not self._accept(key, version, track) and version is None:
                    # A controller may have been holding the live scores still.
                    track.monitor.restart(track.monitor.newest)
                    stream.judge_bias = anchors.offset
            stream.drop_quiet_canaries()
        self._judges.tell()
        return f"judge {judge} is recalibrated on {metric} by {-shift:+.3f}"

    def _tidy(self, now: float) -> None:
        """Follow the config, drop what the monitors have dropped, and forget idle judges."""
        state, days = self.state, self.settings.baseline_days
        state.tidied, crowded = now, len(state.streams) >= self._capacity()
        for key, stream in list(state.streams.items()):
            for _, track in stream.tracks():
                track.tidy(days)
            if (count := sum(track.count for _, track in stream.tracks())) != stream.tidied[0]:
                stream.tidied = (count, now)
            learnt = stream.whole.monitor.baseline is not None or key[:2] in state.anchors
            idle = now - stream.tidied[1] > (self.settings.baseline if learnt else HOUR)
            if crowded and idle and not any(track.cause for _, track in stream.tracks()):
                self._forget(key)

    def _forget(self, key: Key) -> None:
        metric, judge, member = key
        del self.state.streams[key]
        if member is None:
            self.state.anchors.pop((metric, judge), None)
            self.context.alerts.resolve("JudgeDrift", metric=metric, judge=judge)
            self._judges.tell()
            means = self.context.readings.baseline_means
            if means.get(metric, {}).pop(judge, None) is not None and not means[metric]:
                del means[metric]


def _labels(key: Key, version: str | None) -> dict[str, Any]:
    return {"metric": key[0], "judge": key[1], "member": key[2], "version": version}


def _names(command: Command, key: tuple[str | None, ...]) -> bool:
    return command.metric in (None, key[0]) and command.judge in (None, key[1])

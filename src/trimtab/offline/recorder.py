"""Follows a replay and keeps what its HTML page shows."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

from trimtab.console.recording import Recording, examples_of
from trimtab.offline.files import History
from trimtab.offline.files.exports import events_in
from trimtab.offline.replay import Onlooker, Replay
from trimtab.offline.trace import TracePicker
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Action, Alert, Output, Reject

_MOMENTS = 600  # at which agents are reported, where the number of records is known
_GROWTH = 100  # where it is not, each gap is this fraction of the records so far
_RECENT_TRACES = 50_000  # alerts give recent traces as examples, so older ones can go


class Recorder(Onlooker):
    def __init__(self, title: str) -> None:
        self._recording = Recording(title)
        self._total: int | None = None
        self._seen = self._next_moment = 0
        self._changed: dict[str, None] = {}
        self._actions: list[Action] = []
        self._recent: OrderedDict[tuple[str, str], list[Logged]] = OrderedDict()
        self._named: dict[tuple[str, str], list[Logged]] = {}

    def read(self, history: History) -> None:
        self._total = len(history.rows)

    def rejected(self, reject: Reject) -> None:
        self._recording.add(reject)

    def applied(self, logged: Logged, outputs: Sequence[Output], replay: Replay) -> None:
        self._remember(logged)
        for output in outputs:
            self._recording.add(output)
            if isinstance(output, Action):
                self._actions.append(output)
                self._changed[output.agent] = None
            elif isinstance(output, Alert):
                self._report(replay, [output.agent])
                for trace in examples_of(output):
                    if records := self._recent.get((output.agent, trace)):
                        self._named[output.agent, trace] = records
        self._seen += 1
        if self._seen >= self._next_moment:
            gap = self._total // _MOMENTS if self._total else self._seen // _GROWTH
            self._next_moment = self._seen + gap
            self._report(replay, list(self._changed))
            self._changed.clear()

    def write(self, replay: Replay, path: Path) -> None:
        for report in replay.reports():
            self._recording.add(report)
        for each in replay.agents():
            self._recording.add_curves(each)
        for agent, trace in self._recording.wanted_traces():
            collector = TracePicker(trace, agent)
            records = self._named.get((agent, trace)) or self._recent.get((agent, trace))
            for logged in records or ():
                collector.add(logged)
            self._recording.add_trace(agent, trace, collector.timeline(self._actions))
        self._recording.write(path)

    def _remember(self, logged: Logged) -> None:
        for event in events_in(logged):
            self._changed[event.agent] = None
            for name in filter(None, (event.trace, getattr(event, "round", None))):
                records = self._recent.setdefault((event.agent, name), [])
                if logged not in records[-1:]:
                    records.append(logged)
        while len(self._recent) > _RECENT_TRACES:
            self._recent.popitem(last=False)

    def _report(self, replay: Replay, names: list[str]) -> None:
        for report in filter(None, map(replay.report, names)):
            self._recording.add(report)

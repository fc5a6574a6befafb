"""Counts, by name, the spans that gave no event, so that an agent cannot merely look watched."""

from msgspec import Struct

from trimtab.processors.seams.processor import Processor
from trimtab.wire.events import MAX_PASSED_NAMES, OTHER_NAMES, Passed
from trimtab.wire.reports import Report


class PassedState(Struct):
    spans: dict[str, int] = {}


class PassedSpans(Processor[PassedState]):
    key = "passed"
    State = PassedState

    def note(self, passed: Passed) -> None:
        spans = self.state.spans
        for name, count in passed.spans.items():
            spans[name] = spans.get(name, 0) + count
        # Names that hold an id never come again. The newest stay, so that they can prove common.
        while len(spans) - (OTHER_NAMES in spans) > MAX_PASSED_NAMES:
            rarest = min((name for name in spans if name != OTHER_NAMES), key=spans.__getitem__)
            spans[OTHER_NAMES] = spans.get(OTHER_NAMES, 0) + spans.pop(rarest)

    def report(self, report: Report) -> None:
        report.passed_over = dict(sorted(self.state.spans.items(), key=lambda item: -item[1]))

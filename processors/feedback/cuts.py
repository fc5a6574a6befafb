"""What tools give back, what reaches the model, and `FeedbackTruncated`."""

from msgspec import Struct, field

from trimtab.processors.feedback.tallies import BadRun, Sums, ratio, section
from trimtab.processors.seams.processor import Processor
from trimtab.wire.events import Call, Tool
from trimtab.wire.reports import Report
from trimtab.wire.reports.feedback import CaptureReport, InjectionReport

ALERT = "FeedbackTruncated"
NAMED_TOOLS = 20  # the latest cut results, among which the commonest tool is named


class Capture(Sums, gc=False):
    sized: float = 0.0
    size: float = 0.0
    errors: float = 0.0
    empty: float = 0.0
    silent: float = 0.0


class Injection(Sums, gc=False):
    sized: float = 0.0
    tokens: float = 0.0
    feedback: float = 0.0
    beside_feedback: float = 0.0  # the tokens of calls that state their feedback's
    marked: float = 0.0
    silent: float = 0.0


class CutsState(Struct):
    capture: Capture = field(default_factory=Capture)
    injection: Injection = field(default_factory=Injection)
    cut_results: BadRun = field(default_factory=BadRun)
    cut_calls: BadRun = field(default_factory=BadRun)
    cut_tools: list[str] = []


class Cuts(Processor[CutsState]):
    key = "context"
    State = CutsState

    def on_tool(self, tool: Tool, ts: float) -> None:
        sums = self.state.capture
        sums.n += 1
        if tool.size is not None:
            sums.sized += 1
            sums.size += tool.size
        if tool.error is not None or tool.status == "error":
            sums.errors += tool.failed
        elif tool.size == 0 and tool.status != "paused":
            sums.empty += 1
        if tool.truncated == "silent":
            sums.silent += 1
            self.state.cut_tools = [*self.state.cut_tools[1 - NAMED_TOOLS :], tool.tool]
            self._note(self.state.cut_results, self.context.counts.tools, tool.trace)

    def on_call(self, call: Call, ts: float) -> None:
        sums = self.state.injection
        sums.n += 1
        if (tokens := call.tokens_in) is not None:
            sums.sized += 1
            sums.tokens += tokens
            if call.feedback_tokens is not None:
                sums.feedback += min(call.feedback_tokens, tokens)
                sums.beside_feedback += tokens
        if call.truncated is None:
            return
        if call.truncated == "marked":
            sums.marked += 1
        else:
            sums.silent += 1
            self._note(self.state.cut_calls, self.context.counts.calls, call.trace)

    def tick(self) -> None:
        state, context = self.state, self.context
        state.capture.fade()
        state.injection.fade()
        if state.cut_results.bad or state.cut_calls.bad or context.alerts.holds(ALERT):
            limit = self.settings.feedback.truncated_limit
            state.cut_results.advance(context.counts.tools, limit, context.clock.watched)
            state.cut_calls.advance(context.counts.calls, limit, context.clock.watched)
            self._check()

    def report(self, report: Report) -> None:
        tools, calls = self.state.capture, self.state.injection
        if tools.n:
            section(report).capture = CaptureReport(
                mean_size=ratio(tools.size, tools.sized),
                error_rate=tools.errors / tools.n,
                empty_rate=tools.empty / tools.n,
                silent_truncation_rate=tools.silent / tools.n,
            )
        if calls.n:
            section(report).injection = InjectionReport(
                context_tokens=ratio(calls.tokens, calls.sized),
                feedback_share=ratio(calls.feedback, calls.beside_feedback),
                marked_truncation_rate=calls.marked / calls.n,
                silent_truncation_rate=calls.silent / calls.n,
            )

    def _note(self, spell: BadRun, seen: int, trace: str | None) -> None:
        limit = self.settings.feedback.truncated_limit
        if spell.add(seen, limit, trace, self.context.clock.watched):
            self._check()

    def _check(self) -> None:
        state, context = self.state, self.context
        spells = {"capture": state.cut_results, "injection": state.cut_calls}
        firing = {point: spell for point, spell in spells.items() if spell.firing}
        if not firing:
            context.alerts.resolve(ALERT)
            return
        point, spell = next(iter(firing.items()))
        tool = max(state.cut_tools, key=state.cut_tools.count) if point == "capture" else None
        what = "model calls had their context cut"
        if tool is not None:
            what = f"tool results, most often those of {tool}, were cut"
        context.alerts.fire(
            ALERT,
            f"{spell.bad} of {context.agent}'s last {spell.events} {what} "
            "without the model being told.",
            {
                "cause": "+".join(firing),
                "tool": tool,
                "rate": spell.bad / spell.events,
                "limit": self.settings.feedback.truncated_limit,
                "n": spell.events,
                "traces": spell.examples,
            },
        )

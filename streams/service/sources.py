"""Each model, judge and tool, gathered from the reports of the agents that use it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from trimtab.processors.fleet.notes import Key, Source
from trimtab.wire.outputs import Alert
from trimtab.wire.reports import Report
from trimtab.wire.reports.sources import Signal, SourceFigure, SourceReport, SourceUse


def source_reports(reports: Iterable[Report], firing: Iterable[Alert]) -> list[SourceReport]:
    """Those that a `SharedCause` names come first, and then the most widely used."""
    agents: dict[Source, set[str]] = defaultdict(set)
    uses: dict[Source, dict[Signal, list[SourceUse]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        for use in report.sources:
            for source in Key(use.signal, use.model, use.judge, use.tool).sources():
                agents[source].add(report.agent)
                uses[source][use.signal].append(use)
    affected: dict[Source, set[str]] = defaultdict(set)
    for alert in firing:
        for source in alert.evidence["where"].items() if alert.name == "SharedCause" else ():
            affected[source].add(alert.agent)
    rows = [
        SourceReport(
            *source,
            sorted(agents[source]),
            sorted(affected[source]),
            {signal: _pooled(each) for signal, each in sorted(uses[source].items())},
        )
        for source in agents
    ]
    return sorted(rows, key=lambda row: (not row.affected, -len(row.agents), row.kind, row.name))


def _pooled(uses: Sequence[SourceUse]) -> SourceFigure:
    """Both figures weigh the agents alike, so that a change in their shares moves neither."""
    active = [use for use in uses if use.n]
    if not (compared := [use for use in active if use.baseline is not None]):
        idle = [(1, use.baseline) for use in uses if use.baseline is not None and not active]
        current = _mean([(use.n, use.current) for use in active])
        return SourceFigure(sum(use.n for use in active), current, _mean(idle))
    return SourceFigure(
        sum(use.n for use in compared),
        _mean([(use.n, use.current) for use in compared]),
        _mean([(use.n, use.baseline) for use in compared]),
    )


def _mean(weighted: Sequence[tuple[int, float | None]]) -> float | None:
    total = sum(n for n, _ in weighted)
    return round(sum(n * (value or 0.0) for n, value in weighted) / total, 4) if total else None

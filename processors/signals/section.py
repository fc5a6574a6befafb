"""The part of a report that these processors share."""

from trimtab.wire.reports import Report
from trimtab.wire.reports.signals import SignalsReport


def section(report: Report) -> SignalsReport:
    report.signals = report.signals or SignalsReport()
    return report.signals

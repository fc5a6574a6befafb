import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from trimtab.cli import _files
from trimtab.cli._files import CannotRun
from trimtab.cli._outputs import protect_inputs
from trimtab.cli._terminal import Progress, printable, timestamp
from trimtab.offline.files import History, Layout
from trimtab.offline.replay import Onlooker, Replay
from trimtab.wire.config.loader import Config
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Alert, Audit, Output, Reject
from trimtab.wire.reports import Report


@click.command("replay")
@click.argument("files", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print every output as a line of JSON.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the console as one file.",
)
@click.option(
    "--token",
    help="Obey only those commands in an export that this operator token signed.",
)
@click.option(
    "--keep-config",
    is_flag=True,
    help="Pass over the reloads in an export, to try --config on all.",
)
@_files.file_options
def command(
    files: tuple[str, ...],
    config: Config | None,
    as_json: bool,
    html: Path | None,
    token: str | None,
    keep_config: bool,
    layout: Layout,
) -> None:
    """Run the engine over files, with no service.

    FILES are CSV, TSV, JSON, JSON Lines or OTLP, or one file from `trimtab export`; - is standard
    input. Exits 0 if it ran, 1 if any input was rejected, and 2 if it could not run.
    """
    from trimtab.offline.recorder import Recorder

    protect_inputs("--html", html, [*files, *click.get_current_context().meta[_files.CONFIG_FILES]])
    config = config or Config()
    recorder = Recorder(", ".join(Path(file).name for file in files)) if html else None
    with Progress("Replaying") as progress, _files.explained():
        printer = _Printer(progress, as_json=as_json)
        onlookers = filter(None, (printer, recorder))
        replay = Replay(config, *onlookers, secret=token, keep_config=keep_config)
        replay.run(files, layout)
    printer.finish(replay.reports())
    if html and recorder:
        try:
            recorder.write(replay, html)
        except OSError as error:
            raise CannotRun(f"--html {html}: {error.strerror}") from None
    sys.exit(1 if printer.rejects else 0)


class _Printer(Onlooker):
    def __init__(self, progress: Progress, *, as_json: bool) -> None:
        self.rejects: list[Reject] = []
        self._progress, self._as_json = progress, as_json
        self._emitted: Counter[str] = Counter()
        self._is_export = True  # any other file is `read`, and its notes say if it is empty

    def read(self, history: History) -> None:
        self._is_export = False
        _files.show_notes(history)
        self._progress.start(len(history.rows))

    def rejected(self, reject: Reject) -> None:
        self._print(reject)

    def applied(self, logged: Logged, outputs: Sequence[Output], replay: Replay) -> None:
        self._progress.advance()
        for output in outputs:
            self._print(output)

    def finish(self, reports: list[Report]) -> None:
        if self._is_export and not reports:
            click.echo("the export holds no events", err=True)
        for report in reports:
            click.echo(msgspec.json.encode(report) if self._as_json else _describe(report))
        if not self._as_json:
            totals = Counter(events=sum(report.counts.events for report in reports))
            totals["repeats"] = sum(report.counts.duplicates for report in reports)
            totals.update(self._emitted, rejected=len(self.rejects))
            shown = (f"{name}: {n:,}" for name, n in totals.items() if n or name == "events")
            click.echo("\n" + ", ".join(shown))
        _files.show_rejects(self.rejects)

    def _print(self, output: Output) -> None:
        if isinstance(output, Reject):
            self.rejects.append(output)
        if self._as_json:
            self._progress.echo(msgspec.json.encode(output))
        elif isinstance(output, Alert) and output.name != "Watchdog":
            self._emitted["alerts fired"] += output.state == "firing"
            state = output.severity if output.state == "firing" else output.state
            self._line(output, f"{state:8}  {output.name}: {output.summary}")
        elif isinstance(output, Audit):
            self._line(output, f"{'command':8}  {output.command.op}: {output.result}")
        elif not isinstance(output, Alert | Reject):
            self._emitted[f"{type(output).__name__.lower()}s"] += 1

    def _line(self, output: Output, text: str) -> None:
        self._progress.echo(printable(f"{timestamp(output.ts)}  {output.agent}  {text}"))


def _describe(report: Report) -> str:
    counts = msgspec.structs.asdict(report.counts)
    shown = (f"{name.replace('_', ' ')}: {n:,}" for name, n in counts.items() if n)
    lines = ["", report.agent, "  " + ", ".join(shown)]
    for metric, judges in report.scores.items():
        for judge, window in judges.items():
            figures = f"mean {window.mean:.3f}, sd {window.sd:.3f}, of the last {window.n:,}"
            lines.append(f"  {metric} by {judge}: {figures}")
    readings = {name: getattr(report, name) for name in ("disturbance", "effort", "entropy")}
    lines += [f"  {name}: {value:.3f}" for name, value in readings.items() if value is not None]
    lines += [f"  still firing: {alert.name}" for alert in report.alerts]
    return "\n".join(map(printable, lines))

import sys
from collections.abc import Iterator, Sequence
from urllib.parse import quote, urlencode

import click
import msgspec

from trimtab.cli import _files
from trimtab.cli._remote import Remote, remote_options
from trimtab.cli._terminal import printable, timestamp
from trimtab.offline.files import History, Layout
from trimtab.offline.replay import Onlooker, Replay
from trimtab.offline.trace import Step, TracePicker, TraceSteps
from trimtab.wire.config.loader import Config
from trimtab.wire.export import Logged
from trimtab.wire.outputs import Action, Output, Reject


@click.command("trace")
@click.argument("trace", metavar="ID")
@click.argument("files", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the timeline as JSON.")
@remote_options
@_files.file_options
def command(
    trace: str,
    files: tuple[str, ...],
    as_json: bool,
    remote: Remote,
    config: Config | None,
    layout: Layout,
) -> None:
    """Show one task's events in order, with the knobs in force.

    From FILES, or else from the service's retained log, where --agent shortens the search. The
    knobs of a file need the service's --config. Exits 1 if no event has this trace.
    """
    if files:
        finder = _Finder(trace)
        with _files.explained():
            Replay(config or Config(), finder).run(files, layout)
        _files.show_rejects(finder.unread)
        timeline = finder.collector.timeline(finder.actions)
    else:
        query = f"?{urlencode({'agent': agent})}" if (agent := layout.fixed.get("agent")) else ""
        body = remote.get(f"/v1/traces/{quote(trace, safe='', errors='replace')}{query}")
        timeline = msgspec.json.decode(body, type=TraceSteps)
    if not timeline.steps:
        click.echo(f"no event has the trace {trace!r}", err=True)
        sys.exit(1)
    click.echo(msgspec.json.encode(timeline) if as_json else "\n".join(_lines(timeline)))


class _Finder(Onlooker):
    def __init__(self, trace: str) -> None:
        self.collector = TracePicker(trace)
        self.actions: list[Action] = []
        self.unread: list[Reject] = []

    def read(self, history: History) -> None:
        _files.show_notes(history)

    def rejected(self, reject: Reject) -> None:
        self.unread.append(reject)

    def applied(self, logged: Logged, outputs: Sequence[Output], replay: Replay) -> None:
        self.collector.add(logged)
        self.actions += [output for output in outputs if isinstance(output, Action)]


def _lines(timeline: TraceSteps) -> Iterator[str]:
    steps = timeline.steps
    in_force: dict[str, str] = {}
    width = max(len(_who(step)) for step in steps)
    yield printable(f"trace {timeline.trace}, from {timestamp(steps[0].ts)}")
    for step in steps:
        who, setting = _who(step), _setting(step)
        if setting != in_force.get(who, ""):
            in_force[who] = setting
            shown = printable(f"{'':11}  {who:{width}}  {'knobs':7}  {setting or 'its own'}")
            yield click.style(shown, dim=True)
        kind, since = type(step.event).__name__.lower(), step.ts - steps[0].ts
        marks = "".join(click.style(f"  [{mark}]", fg="red") for mark in step.marks)
        yield (
            printable(f"{since:+10.3f}s  {who:{width}}  {kind:7}  {step.summary}".rstrip()) + marks
        )
    if timeline.left_out:
        yield f"... and {timeline.left_out:,} more"


def _who(step: Step) -> str:
    return "/".join(filter(None, (step.event.agent, step.event.member)))


def _setting(step: Step) -> str:
    knobs = [f"{name}={value}" for name, value in (step.knobs or {}).items()]
    return " ".join(knobs + ([] if step.mode == "normal" else [f"(mode: {step.mode})"]))

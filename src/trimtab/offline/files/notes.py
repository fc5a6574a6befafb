"""What the user is told about one file: the columns that were taken, and the rows left out."""

from collections import Counter
from collections.abc import Iterator

from trimtab.offline.files.columns import Binding
from trimtab.offline.files.layout import Layout, quote

_SHOWN = 10  # reasons, or names of spans


def on_columns(bindings: list[Binding], filled: set[str], layout: Layout) -> Iterator[str]:
    """`filled` are the fields that any row had."""
    taken: dict[str, dict[str, None]] = {}
    for binding in bindings:
        for field, names in binding.sources.items():
            if field in filled:
                taken.setdefault(field, {})[" + ".join(map(quote, names))] = None
    if taken:
        tool = next((f"{each.tool.name}'s scores, " for each in bindings if each.tool), "")
        fields = (f"{field} from {' or '.join(names)}" for field, names in taken.items())
        yield f"reading {tool}{', '.join(fields)}"
    for field, text in layout.columns.items():
        if text and bindings and field not in filled:
            yield f"--map {field}: no row has {quote(text)}"
    if name := next(filter(None, (each.maybe_metric for each in bindings)), None):
        yield (
            f"every row counts as one metric; if {quote(name)} says what was judged, "
            f"pass --map metric={name}"
        )


def on_rows_left_out(reasons: Counter[str]) -> Iterator[str]:
    for reason, count in reasons.most_common(_SHOWN):
        yield f"left out {count:,}: {reason}"
    if rest := reasons.most_common()[_SHOWN:]:
        yield f"left out {sum(count for _, count in rest):,} more, for {len(rest):,} other reasons"


def on_spans_passed(names: Counter[str]) -> Iterator[str]:
    if names:
        listed = ", ".join(f"{quote(name)} {count:,}" for name, count in names.most_common(_SHOWN))
        more = ", and more" if len(names) > _SHOWN else ""
        yield f"passed over spans that are not turns, calls or tools: {listed}{more}"

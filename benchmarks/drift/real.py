"""Pages on series that really happened. Run: python -m benchmarks.drift.real FOLDER

Nothing is fetched. The folder holds two tables in order of time, with `ts` in epoch seconds:
ratings.csv has ts, rater, rating, worst and best; uptime.csv has ts, endpoint and up30m, the
percentage of requests that succeeded in the 30 minutes before.
"""

import argparse
import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trimtab import Engine
from trimtab.core.units import DAY, HOUR
from trimtab.wire.outputs import Alert

MONTH = 30 * DAY
PANELS = 4  # the raters are also split into this many thinner streams
DROP = 0.12  # of the scale
DROP_EVERY, DROP_BEFORE, DROP_AFTER = 25 * DAY, 40 * DAY, 14 * DAY
READING, CALLS = 1_800, 60  # seconds that a reading covers, and the calls simulated in it
# An outage is two readings running with this share failing, and this multiple of the mean so far.
OUTAGE_SHARE, OUTAGE_TIMES, OUTAGE_FROM = 0.3, 5, 100

Row = dict[str, str]
Event = dict[str, Any]


@dataclass
class Episode:
    severity: str
    start: float
    end: float = math.inf
    worsened: int = 0


def episodes(name: str, events: Iterable[Event]) -> list[Episode]:
    engine, found = Engine(None), list[Episode]()
    for event in events:
        for output in engine.feed({"agent": "a"} | event):
            if not isinstance(output, Alert) or output.name != name:
                continue
            if output.state == "resolved":
                found[-1].end = output.ts
            elif found and found[-1].end == math.inf:
                found[-1].worsened = output.evidence.get("worsened", 0)
            else:
                found.append(Episode(output.severity, output.ts))
    return found


def pages(found: list[Episode]) -> list[Episode]:
    return [episode for episode in found if episode.severity == "page"]


def ratings(rows: list[Row], rng: np.random.Generator) -> None:
    worst, best = int(rows[0]["worst"]), int(rows[0]["best"])
    first, last = float(rows[0]["ts"]), float(rows[-1]["ts"])

    def scores(chosen: Iterable[Row], onset: float = math.inf) -> Iterator[Event]:
        for row in chosen:
            ts = float(row["ts"])
            drop = int(DROP * (best - worst) + rng.random()) if ts >= onset else 0
            value = max(int(row["rating"]) - drop, worst)
            score = {"type": "score", "ts": ts, "value": value, "scale": [worst, best]}
            yield score | {"conversation": row["rater"]}

    panels = [[row for row in rows if int(row["rater"]) % PANELS == i] for i in range(PANELS)]
    found = [each for stream in (rows, *panels) for each in episodes("ScoreDrift", scores(stream))]
    months = (1 + PANELS) * (last - first) / MONTH
    hours = []
    for onset in np.arange(first + DROP_BEFORE, last - DROP_AFTER, DROP_EVERY).tolist():
        near = (row for row in rows if -DROP_BEFORE <= float(row["ts"]) - onset < DROP_AFTER)
        paged = pages(episodes("ScoreDrift", scores(near, onset)))
        late = [(each.start - onset) / HOUR for each in paged if each.start >= onset]
        hours.append(min(late, default=math.inf))
    print(f"Ratings, over {months:.0f} months of streams: {_rates(found, months)}")
    print(
        f"  {np.isfinite(hours).sum()} of {len(hours)} drops of {DROP} paged, "
        f"in a median of {np.median(hours):.1f} hours",
        flush=True,
    )


def uptime(rows: list[Row], rng: np.random.Generator) -> None:
    endpoints = defaultdict[str, list[tuple[float, float]]](list)
    for row in rows:
        readings, ts = endpoints[row["endpoint"]], float(row["ts"])
        if not readings or ts >= readings[-1][0] + READING:
            readings.append((ts, 1 - float(row["up30m"]) / 100))

    found, months, again, caught = [], 0.0, 0, []
    for readings in endpoints.values():
        own = episodes("ErrorRateHigh", _calls(readings, rng))
        found += own
        months += (readings[-1][0] - readings[0][0]) / MONTH
        again += int(np.sum(np.diff([each.start for each in pages(own)]) < DAY))
        for start, end in _outages(readings):
            caught.append(
                any(each.start <= end + HOUR and each.end >= start for each in pages(own))
            )
    print(f"Uptime, {len(endpoints)} endpoints over {months:.0f} months: {_rates(found, months)}")
    print(f"  {again / months:.2f} pages came within a day of the last")
    print(f"  {sum(caught)} of {len(caught)} outages paged")


def _calls(readings: list[tuple[float, float]], rng: np.random.Generator) -> Iterator[Event]:
    for end, failing in readings:
        for ts in np.sort(rng.uniform(end - READING, end, CALLS)).tolist():
            error = "retryable" if rng.random() < failing else None
            yield {"type": "call", "ts": ts, "error": error}


def _outages(readings: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """The times of the first two readings of each. Those within a day of another are part of it."""
    (ts, failing), last = np.array(readings).T, -math.inf
    for i in range(OUTAGE_FROM, len(readings) - 1):
        if failing[i : i + 2].min() >= max(OUTAGE_SHARE, OUTAGE_TIMES * failing[:i].mean()):
            if ts[i] - last > DAY:
                yield ts[i], ts[i + 1]
            last = ts[i]


def _rates(found: list[Episode], months: float) -> str:
    paged = pages(found)
    return (
        f"{len(paged) / months:.2f} pages per 30 days, "
        f"{sum(each.worsened for each in paged) / months:.2f} more for one that worsened, "
        f"and {(len(found) - len(paged)) / months:.2f} tickets"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    tables = {options.folder / "ratings.csv": ratings, options.folder / "uptime.csv": uptime}
    if missing := [str(path) for path in tables if not path.is_file()]:
        parser.error(f"cannot find {' or '.join(missing)}; --help describes the tables")
    for path, measure in tables.items():
        with path.open(newline="", encoding="utf-8-sig") as file:
            measure(list(csv.DictReader(file)), np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()

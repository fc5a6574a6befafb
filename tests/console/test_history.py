import random
import tracemalloc
from itertools import pairwise

import msgspec

from trimtab.console import views
from trimtab.console.history import FIGURE_ROWS, History
from trimtab.console.series import MAX_COLUMNS, Series
from trimtab.core.units import DAY
from trimtab.wire.outputs import Action, Alert
from trimtab.wire.reports import Counts, Report
from trimtab.wire.reports.control import ControlReport

START = 1_750_000_000.0
KEY = ("quality", "")


def report(ts, agent="a", **fields):
    return Report(agent=agent, ts=ts, counts=Counts(), **fields)


def alert(ts, state="firing", since=None, severity="page", **evidence):
    labels = {"alertname": "QualityLow", "severity": severity}
    named = {"name": "QualityLow", "severity": severity, "labels": labels, "summary": "Low."}
    when = {"ts": ts, "since": since or ts}
    return Alert(agent="a", id=str(ts), state=state, evidence=evidence, **named, **when)


def action(ts, reason="moved", **knobs):
    return Action(agent="a", ts=ts, id=str(ts), seq=int(ts), ttl=300, reason=reason, knobs=knobs)


def shown(*outputs):
    history = History()
    for output in outputs:
        history.add(output)
    return msgspec.json.decode(msgspec.json.encode(views.agent(report(START), history)))


def recent(*outputs):
    return shown(*outputs)["recent"]


def test_thinning_keeps_the_whole_span_and_more_of_what_is_recent():
    series, end = Series(FIGURE_ROWS), START + 30 * DAY
    for ts in range(int(START), int(end) + 1, 60):
        series.add(ts, {KEY: 0.5})
    times = series.table().times
    assert len(times) <= FIGURE_ROWS
    assert (times[0], times[-1]) == (START, end)
    for earlier, later in pairwise(times):
        assert later - earlier <= max((end - earlier) / 4, 60)


def test_the_moment_of_an_alert_survives_thinning():
    fired = START + DAY + 120
    times = range(int(START), int(START + 10 * DAY), 120)
    early = [report(ts, quality=0.9) for ts in times if ts < fired]
    late = [report(ts, quality=0.5) for ts in times if ts >= fired]
    figures = shown(*early, alert(fired), *late)["figures"]
    quality = dict(zip(figures["times"], figures["columns"][0]["values"], strict=True))
    assert (quality[fired - 120], quality[fired]) == (0.9, 0.5)


def test_order_and_repeats_make_no_difference():
    outputs = [report(START + n, quality=n / 100) for n in range(50)]
    outputs += [alert(START + 5), alert(START + 9, "resolved", since=START + 5), alert(START + 20)]
    outputs += [action(START + n, examples=n) for n in (1, 2, 3)]
    shuffled = random.Random(0).sample(outputs * 2, 2 * len(outputs))
    assert shown(*shuffled) == shown(*outputs)
    assert [each["state"] for each in recent(*outputs)["alerts"]] == [
        "firing",
        "resolved",
        "firing",
    ]


def test_renewals_stay_out_of_the_trail():
    moves = action(START, model="small"), action(START + 200, model="large")
    changes = recent(*moves, action(START + 100, "renewed: moved", model="small"))["changes"]
    assert [change["knobs"]["model"] for change in changes] == ["large", "small"]


def test_a_figure_too_large_to_chart_is_a_gap():
    page = shown(report(START, effort=1e300), report(START + 1, effort=1))
    assert page["figures"]["columns"][0]["values"] == [None, 1]


def test_a_flood_of_names_is_capped():
    series = Series(10)
    for n in range(1000):
        series.add(START + n, {KEY: 0.5, ("weight", f"member {n}"): 1})
    assert KEY in [(column.kind, column.name) for column in series.table().columns]
    assert len(series.table().columns) <= MAX_COLUMNS


def test_a_busy_agent_stays_within_some_tens_of_kilobytes():
    tracemalloc.start()
    history = History()
    for n in range(1500):
        ts = START + 3 * n
        history.add(report(ts, quality=0.8, effort=0.3, disturbance=0.1, entropy=1.0))
        history.add(action(ts, "effort 0.29 to 0.36, as quality is low", examples=n % 10))
        history.add(alert(ts, traces=[f"{n:032x}"] * 20))
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 80_000


def test_the_fleet_is_worst_first():
    reports = [
        report(START, "a-fine", quality=0.3),
        report(START, "b-short", quality=0.6, floor=0.8),
        report(START, "c-ticket", alerts=[alert(START, severity="ticket")] * 2),
        report(START, "d-page", alerts=[alert(START)]),
    ]
    rows = views.fleet({each.agent: each for each in reports}, History())
    assert [row["agent"] for row in rows] == ["d-page", "c-ticket", "b-short", "a-fine"]


def test_a_floor_and_not_a_learnt_mean_is_the_target():
    learnt = ControlReport(status="watching", reason="no knobs", setpoint=0.95)
    above = report(START, "above", quality=0.75, floor=0.7, control=learnt)
    under = report(START, "under", quality=0.6, floor=0.7)
    rows = views.fleet({"above": above, "under": under}, History())
    assert [(row["agent"], *row["target"]) for row in rows] == [
        ("under", "floor", 0.7),
        ("above", "floor", 0.7),
    ]

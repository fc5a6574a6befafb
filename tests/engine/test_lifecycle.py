import msgspec

from trimtab.alerts.lifecycle import Lifecycle, LifecycleState
from trimtab.wire.config.agent import Settings


def lifecycle(**settings):
    emitted, settings = [], msgspec.convert(settings, Settings)
    alerts = Lifecycle(LifecycleState(), settings, {"agent": "a"}, float, dict, emitted.append)
    return alerts, emitted


def test_an_alert_is_emitted_again_each_time_that_it_is_half_as_deep_again():
    alerts, emitted = lifecycle()
    for depth in 0.1, 0.14, 0.05, 0.16, 0.2, 0.1, 0.16, 0.5, 0.5:
        alerts.fire("QualityLow", str(depth), {}, depth=depth)
    told = [(each.summary, each.evidence.get("worsened")) for each in emitted]
    assert told == [("0.1", None), ("0.16", 1), ("0.5", 2)]
    assert all(each.labels == emitted[0].labels for each in emitted)
    assert len({each.id for each in emitted}) == 3

    alerts.resolve("QualityLow")
    alerts.fire("QualityLow", "", {}, depth=0.9)
    assert [each.evidence.get("worsened") for each in emitted[3:]] == [2, None]


def test_a_resolved_alert_has_the_examples_of_its_deepest_moment():
    alerts, emitted = lifecycle(trace_url="https://traces.example/{trace}")
    for depth, trace in (0.2, "first"), (0.25, "worst"), (0.1, "last"):
        alerts.fire("QualityLow", "", {"traces": [trace]}, depth=depth)
    alerts.resolve("QualityLow")
    assert emitted[-1].evidence == {"traces": ["worst"], "links": ["https://traces.example/worst"]}
    assert not alerts.state.depths


def test_a_ticket_that_becomes_a_page_does_not_read_as_a_recovery():
    alerts, emitted = lifecycle()
    alerts.fire("ErrorRateHigh", "Some fail.", {}, severity="ticket", depth=0.05)
    alerts.fire("ErrorRateHigh", "All fail.", {}, depth=1)
    assert [(each.state, each.severity, each.summary) for each in emitted[1:]] == [
        ("resolved", "ticket", "This is now a page. All fail."),
        ("firing", "page", "All fail."),
    ]
    assert "worsened" not in emitted[-1].evidence

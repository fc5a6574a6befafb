"""What a real Alertmanager makes of the demo's alerts."""

from typing import Any

from trimtab.demo.narrator import SYMPTOM, Narrator, listed
from trimtab.demo.story import until
from trimtab.streams.local.alertmanager import LocalAlertmanager, Webhook
from trimtab.wire.outputs import Alert


def alertmanager_for(pager: Webhook) -> LocalAlertmanager:
    """It treats a shared cause as `deploy/alertmanager` does, which is not in the package."""
    shared, symptom = ["alertname = SharedCause"], [f"alertname = {SYMPTOM}"]
    return LocalAlertmanager(
        pager.url,
        routes=[
            {"matchers": shared, "group_by": ["shared"], "group_wait": "5s"},
            {"matchers": symptom, "group_wait": "30s"},
        ],
        inhibitions=[{"source_matchers": shared, "target_matchers": symptom, "equal": ["agent"]}],
    )


async def tell_deliveries(pager: Webhook, firing: list[Alert], narrator: Narrator) -> None:
    def received() -> set[tuple[str, str]]:
        labels = [alert["labels"] for alert in list(pager.received)]
        return {(each["alertname"], each["agent"]) for each in labels}

    due = {(alert.name, alert.agent) for alert in firing if alert.name != SYMPTOM}
    await until(lambda: due <= received(), "Alertmanager to deliver")
    # Notifications of one group update one incident.
    incidents = {each["groupKey"]: _title(each) for each in list(pager.notifications)}
    titles = [title for title in incidents.values() if not title.startswith("Watchdog")]
    narrator.say("pager", f"Alertmanager delivered {len(titles)} incidents: {'; '.join(titles)}.")


def _title(notification: dict[str, Any]) -> str:
    agents = {alert["labels"]["agent"] for alert in notification["alerts"]}
    return f"{notification['commonLabels']['alertname']} for {listed(agents)}"

"""A real Alertmanager whose pages can be read."""

import contextlib
import json
import signal
import urllib.request

import pytest

from tests.support.processes import missing
from trimtab.streams.local.alertmanager import INSTALL, LocalAlertmanager, Webhook, program


class Pager(LocalAlertmanager):
    def __init__(self, webhook, flags=()):
        super().__init__(webhook.url, flags)
        self.webhook = webhook

    def pages(self, name, status="firing", **labels):
        """The notifications that have reached the receiver."""
        found = _matching(self.webhook.received, name, labels)
        return [alert for alert in found if alert["status"] == status]

    def active(self, name, **labels):
        """What Alertmanager holds now."""
        with urllib.request.urlopen(f"{self.url}/api/v2/alerts", timeout=60) as response:
            return _matching(json.load(response), name, labels)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


def _matching(alerts, name, labels):
    wanted = {"alertname": name, **labels}
    return [alert for alert in alerts if wanted.items() <= alert["labels"].items()]


@contextlib.contextmanager
def pager(*flags):
    if program() is None:
        missing(INSTALL)
    with Webhook() as webhook, Pager(webhook, flags) as running:
        yield running


@pytest.fixture
def alertmanager():
    with pager() as running:
        yield running

"""Against real Alertmanager. Most run delivery in this process, with its minute made short."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec import structs

from tests.support.alertmanager import pager
from tests.support.processes import missing, wait_until
from trimtab.alerts import delivery
from trimtab.alerts.delivery import Alertmanager, Delivery
from trimtab.core.units import DAY
from trimtab.streams.service.runtime import RuntimeHealth
from trimtab.streams.service.service import Options, Service
from trimtab.wire.outputs import Alert

PASSWORD = "pager-secret"
PASSWORD_BCRYPT = "$2b$04$c5ECle8zU6jQdYL14IujeOnb4wZEx1EFSZSxWFNe0ULVwilrIPgx6"


def alert(name="ScoreDrift", ts=None, **labels):
    ts = ts or time.time()
    return Alert(
        agent="a",
        ts=ts,
        id="1",
        name=name,
        state="firing",
        severity="page",
        since=ts,
        labels={"alertname": name, "agent": "a", **labels},
        summary="Scores fell.",
        evidence={"cause": "judge", "n": 3},
    )


class Owner:
    """Runs a Delivery on a thread, as a partition's owner would."""

    def __init__(self, *urls):
        self.firing, self.owns = [], True
        self.replicas = [Alertmanager.parse(url) for url in urls]
        self._delivery = Delivery(self.replicas, lambda: self.firing, lambda _: self.owns)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._delivery.run("http://console.example"))
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def _run(self):
        with contextlib.closing(self._loop), contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    def fire(self, *alerts):
        self.firing = [*self.firing, *alerts]
        self._loop.call_soon_threadsafe(self._delivery.note, alerts[0])

    def resolve(self, alert):
        self.firing = [each for each in self.firing if each is not alert]
        ended = structs.replace(alert, state="resolved", ts=time.time())
        self._loop.call_soon_threadsafe(self._delivery.note, ended)

    def wait_for_resends(self):
        wanted = self.replicas[0].sent + 2
        wait_until(lambda: self.replicas[0].sent >= wanted)


@pytest.fixture
def short_minute(monkeypatch):
    for name in "RESEND", "SPACING", "RETRY_FIRST", "RETRY_LONGEST":
        monkeypatch.setattr(delivery, name, 0.05)


def test_a_page_reaches_the_receiver_once_and_resolves_through_our_restarts(
    serve, alertmanager, nobody
):
    name = "a/b 客服"
    service = serve(
        *("--alertmanager", alertmanager.url, "--external-url", "https://ops.example/trimtab/"),
        config={"agents": {name: {"floor": 0.6, "labels": {"team": "help"}}}},
        env="staging",
    )
    low = {"type": "score", "agent": name, "value": 0.2}
    service.send(low | {"trace": f"t{n}"} for n in range(60))
    (page,) = wait_until(lambda: alertmanager.pages("QualityLow", team="help", env="staging"))
    notes = page["annotations"]
    assert "quality is 0.20" in notes["summary"]
    assert notes["traces"].splitlines() == json.loads(notes["evidence"])["traces"]
    assert notes["runbook_url"] == "https://ops.example/trimtab/runbook#QualityLow"
    link = "https://ops.example/trimtab/#/agent/a%2Fb%20%E5%AE%A2%E6%9C%8D?alert="
    assert page["generatorURL"].startswith(link)
    assert alertmanager.active("Watchdog", partition="0")

    (before,) = alertmanager.active("QualityLow")
    service.child.kill()
    service.start()
    wait_until(lambda: alertmanager.active("QualityLow")[0]["endsAt"] > before["endsAt"])

    service.child.stop()
    service.command[service.command.index(alertmanager.url)] = nobody
    service.start().send([low | {"value": 1}] * 600)
    service.wait_for(lambda: not service.firing("QualityLow"))
    service.child.stop()  # with the resolve checkpointed, and not delivered
    service.command[service.command.index(nobody)] = alertmanager.url
    service.start()
    wait_until(lambda: alertmanager.pages("QualityLow", "resolved"))
    assert len(alertmanager.pages("QualityLow")) == 1


def test_a_service_that_cannot_work_stops_renewing_only_its_watchdog(
    alertmanager, short_minute, tmp_path, monkeypatch
):
    replica = Alertmanager.parse(alertmanager.url)

    async def ends_after_a_resend():
        wanted = replica.sent + 2
        while replica.sent < wanted:
            await asyncio.sleep(0.01)
        return [alertmanager.active(name)[0]["endsAt"] for name in ("Watchdog", "EventsRejected")]

    async def scenario():
        service = Service(Options(port=0, data=tmp_path, alertmanagers=[replica]))
        running = asyncio.create_task(service.run())
        await service.runtime.append([(None, b"junk")] * 10)
        await ends_after_a_resend()
        monkeypatch.setattr(service.runtime, "health", lambda: RuntimeHealth("the disk is full"))
        ends = await ends_after_a_resend(), await ends_after_a_resend()
        running.cancel()
        await asyncio.wait([running])
        return ends

    (watchdog, other), (watchdog_later, other_later) = asyncio.run(scenario())
    assert watchdog_later == watchdog
    assert other_later > other


def test_a_token_is_sent_as_a_bearer_unless_the_url_has_a_login():
    assert Alertmanager.parse("https://am/api/v2/alerts", "t") == Alertmanager(
        "https://am", "Bearer t"
    )
    assert Alertmanager.parse("https://u:p%40@am", "t").authorization == "Basic dTpwQA=="


def test_a_bearer_token_reaches_the_server_and_is_never_shown(serve):
    """Alertmanager checks no bearer token itself, so this stands for the proxy that would."""
    offered = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            offered.append((self.path, self.headers["Authorization"]))
            self.send_response(401 if len(offered) == 1 else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.timeout = 90
        url = f"http://127.0.0.1:{proxy.server_port}"
        variables = {"TRIMTAB_ALERTMANAGER_TOKEN": f"{PASSWORD}\n"}
        service = serve("--alertmanager", url, variables=variables)
        for said in "HTTP 401", f"delivering to Alertmanager at {url} again":
            proxy.handle_request()
            service.child.wait_for_output(said)
    assert offered == [("/api/v2/alerts", f"Bearer {PASSWORD}")] * 2
    assert PASSWORD not in service.child.output() + service.request("/metrics").body.decode()


def test_an_alert_that_worsens_notifies_again_and_replaces_itself(alertmanager, short_minute):
    with Owner(alertmanager.url) as owner:
        owner.fire(drift := alert())
        wait_until(lambda: alertmanager.pages("ScoreDrift"))
        for times in 1, 2:
            owner.firing = []
            owner.fire(
                drift := structs.replace(drift, evidence={"worsened": times}, ts=time.time())
            )
            wait_until(lambda times=times: alertmanager.pages("ScoreDrift", worsened=str(times)))
            (held,) = alertmanager.active("ScoreDrift")
            assert held["labels"]["worsened"] == str(times)
        owner.resolve(drift)
        wait_until(lambda: alertmanager.pages("ScoreDrift", "resolved", worsened="2"))
        assert not alertmanager.active("ScoreDrift")


def test_a_replica_that_restarts_is_told_again(alertmanager, short_minute):
    with Owner(alertmanager.url) as owner:
        owner.fire(alert())
        assert wait_until(lambda: alertmanager.active("ScoreDrift"))[0]["annotations"]["cause"]
        alertmanager.stop()
        wait_until(lambda: owner.replicas[0].problem)
        alertmanager.start()
        wait_until(lambda: alertmanager.active("ScoreDrift"))
        wait_until(lambda: not owner.replicas[0].problem)


def test_a_stalled_or_absent_replica_delays_no_other(alertmanager, nobody, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT", 600)
    with pager() as stalled, Owner(stalled.url, nobody, alertmanager.url) as owner:
        stalled.freeze()
        for name in "ScoreDrift", "QualityLow":
            owner.fire(alert(name))
            wait_until(lambda name=name: alertmanager.pages(name))
        stalled.thaw()
        wait_until(lambda: stalled.active("QualityLow"))
        assert owner.replicas[1].failures


def test_a_resolve_that_meets_a_stall_is_repeated(alertmanager, short_minute, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT", 0.5)
    with Owner(alertmanager.url) as owner:
        owner.fire(drift := alert())
        wait_until(lambda: alertmanager.pages("ScoreDrift"))
        alertmanager.freeze()
        wait_until(lambda: "no answer" in (owner.replicas[0].problem or ""))
        owner.resolve(drift)
        alertmanager.thaw()
        wait_until(lambda: alertmanager.pages("ScoreDrift", "resolved"))


def test_the_old_owner_of_a_partition_does_not_end_the_new_owners_alert(alertmanager, short_minute):
    with Owner(alertmanager.url) as old:
        old.fire(drift := alert(), alert("Watchdog"))
        old.resolve(drift)
        old.wait_for_resends()
        old.owns = False
        old.wait_for_resends()
        with Owner(alertmanager.url) as new:
            new.fire(alert(ts=drift.since))
            new.wait_for_resends()
        old.wait_for_resends()
    assert alertmanager.active("ScoreDrift")


def test_times_follow_the_wall_clock_and_a_large_set_arrives_whole(alertmanager):
    with Owner(alertmanager.url) as owner:
        many = [alert("JudgeDrift", judge=str(n)) for n in range(delivery.BATCH + 1)]
        owner.fire(alert("Behind", time.time() - DAY), alert("Ahead", time.time() + 3600), *many)
        wait_until(lambda: len(alertmanager.active("JudgeDrift")) == len(many))
    for name in "Behind", "Ahead":
        (held,) = alertmanager.active(name)
        starts, ends = (datetime.fromisoformat(held[k]).timestamp() for k in ("startsAt", "endsAt"))
        assert starts <= time.time() < ends <= time.time() + delivery.LIFETIME


def test_a_password_and_certificates_are_used_and_never_shown(serve, tmp_path):
    if not shutil.which("openssl"):
        missing("openssl is needed: `apt install openssl`")
    certificate, key, web = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "web.yml"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    make += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True)
    tls = {"cert_file": str(certificate), "key_file": str(key), "client_ca_file": str(certificate)}
    tls["client_auth_type"] = "RequireAndVerifyClientCert"
    users = {"trimtab": PASSWORD_BCRYPT}
    web.write_text(json.dumps({"tls_server_config": tls, "basic_auth_users": users}))
    with pager(f"--web.config.file={web}") as guarded:
        right = f"https://trimtab:{PASSWORD}@127.0.0.1:{guarded.port}"
        with Owner(right) as untrusting:
            untrusting.fire(alert())
            assert "certificate verify failed" in wait_until(lambda: untrusting.replicas[0].problem)
        variables = {
            "TRIMTAB_ALERTMANAGER": f"{right},{right}/elsewhere",
            "TRIMTAB_ALERTMANAGER_CA_FILE": str(certificate),
            "TRIMTAB_ALERTMANAGER_CERT_FILE": str(certificate),
            "TRIMTAB_ALERTMANAGER_KEY_FILE": str(key),
        }
        service = serve(variables=variables)
        wait_until(lambda: guarded.pages("Watchdog"))
        service.child.wait_for_output("HTTP 404")
        metrics = service.request("/metrics").body.decode()
    assert f'{guarded.port}/elsewhere"}} 0.0' in metrics.partition("trimtab_alertmanager_up{")[2]
    assert PASSWORD not in service.child.output() + metrics

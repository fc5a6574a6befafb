import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from tests.support.otlp import CAPTURES
from tests.support.processes import free_port
from tests.support.service import Served
from trimtab.cli import main
from trimtab.core.units import DAY
from trimtab.offline.files import Layout, read_files
from trimtab.offline.send import Sender

CONFIG = {"agents": {"starred": {"judges": {"default": {"scale": [1, 5]}}}}}
CONFIG["agents"]["history"] = {"limits": {"ids": 100}}  # so that the export is longer than they
MONTH_AGO = int(time.time()) - 30 * DAY


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("send"), config=CONFIG) as served:
        yield served.start()


def send(table, url, *arguments):
    arguments = ["send", "-", "--to", url, *arguments]
    return CliRunner().invoke(main, arguments, input=table, catch_exceptions=False)


def export(rows):
    """Two rows a minute that are alike in every way, newest first."""
    minutes = (datetime.fromtimestamp(MONTH_AGO + row // 2 * 60, UTC) for row in reversed(rows))
    return "Date;Score\n" + "".join(f"{minute:%d.%m.%Y %H:%M};0,8\n" for minute in minutes)


def counts_after(service, agent, arrived):
    def settled():
        counts = service.report(agent)["counts"]
        return counts["events"] + counts["duplicates"] >= arrived and counts

    return service.wait_for(settled)


def test_the_same_or_an_overlapping_export_counts_once(service, monkeypatch):
    monkeypatch.setattr("trimtab.offline.send.BATCH_BYTES", 25_000)
    for rows in range(1200), range(1200), range(900, 1500):
        result = send(export(rows), service.url, "--agent", "history")
        assert (result.exit_code, result.stdout) == (0, f"sent: {len(rows):,}, rejected: 0\n")
    assert counts_after(service, "history", 3000)["scores"] == 1500


def test_history_goes_through_kafka(serve, kafka, kafka_env, monkeypatch):
    monkeypatch.setattr("trimtab.offline.send.BATCH_BYTES", 10_000)
    service = serve("--partitions", "2", kafka=kafka, env=kafka_env)
    for _ in range(2):
        result = send(export(range(500)), f"kafka://{kafka}", "--env", kafka_env, "--agent", "a")
        assert result.exit_code == 0
    assert counts_after(service, "a", 1000)["scores"] == 500


def test_sending_outlasts_an_outage_and_loses_nothing(tmp_path, monkeypatch):
    class Flaky:
        def __init__(self):
            self.calls, self.received = 0, []

        def send(self, batch):
            self.calls += 1
            if self.calls == 2:
                raise ConnectionError("restarting")
            self.received += batch

        def stop_sending(self):
            pass

    monkeypatch.setattr("trimtab.offline.send.BATCH_BYTES", 300)
    (file := tmp_path / "scores.csv").write_text(export(range(10)))
    sender = Sender(read_files([file], Layout(fixed={"agent": "a"})), None, now=False)
    sender.send(transport := Flaky(), lambda sent: None)
    assert transport.calls > 3
    assert sender.accepted == len(transport.received) == len(set(transport.received)) == 10


def test_undated_history_is_refused_unless_stamped_now(service):
    table = "agent,score\nundated,1\nundated,1\n"
    refused = send(table, service.url)
    assert refused.exit_code == 2
    assert "line 2: no `ts`" in refused.stderr
    assert "--now" in refused.stderr
    assert send(table, service.url, "--now").exit_code == 0
    assert counts_after(service, "undated", 2)["scores"] == 2


def test_a_score_is_dated_by_its_turn(service):
    table = f"type,agent,ts,trace,value\nturn,joined,{MONTH_AGO},t,\nscore,joined,,t,1\n"
    assert send(table, service.url).stdout == "sent: 2, rejected: 0\n"


def test_rejects_have_their_lines_whoever_finds_them(service):
    rows = [(MONTH_AGO, 0.5), (MONTH_AGO, 4), (MONTH_AGO + 365 * DAY, 0.5), (MONTH_AGO, "?")]
    table = "ts,score\n" + "".join(f"{ts},{value}\n" for ts, value in rows)
    result = send(table, service.url, "--agent", "mixed")
    assert (result.exit_code, result.stdout) == (1, "sent: 1, rejected: 3\n")
    for told in ("line 3: rejected: value: 4 is outside", "line 4: rejected: ts:", "line 5: rej"):
        assert told in result.stderr


def test_the_services_config_may_give_the_scale(service):
    assert send(f"ts,score\n{MONTH_AGO},4\n", service.url, "--agent", "starred").exit_code == 0


def test_an_otlp_file_is_sent(service):
    file = CAPTURES / "pydantic-ai" / "03_tool_retry.traces.pb.gz"
    assert send("", service.url, str(file)).stdout == "sent: 6, rejected: 0\n"
    assert service.report("shop-support", events=6)["counts"]["tokens_in"] == 960


@pytest.mark.parametrize(
    ("url", "told"), [("http://127.0.0.1:{}", "0 of 2 events were sent"), ("ftp://x", "--to")]
)
def test_it_exits_with_2_when_it_cannot_send(url, told):
    result = send(export(range(2)), url.format(free_port()), "--agent", "a")
    assert (result.exit_code, told in result.stderr) == (2, True)

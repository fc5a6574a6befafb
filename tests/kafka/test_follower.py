import asyncio

import msgspec

from tests.support.kafka import publish
from trimtab.streams.kafka import follower
from trimtab.streams.kafka.admin import prepare_topics
from trimtab.streams.kafka.cluster import Cluster
from trimtab.wire.kafka import KafkaConnection
from trimtab.wire.reports import Counts, Report
from trimtab.wire.topics import Topics


def reports(agent, times):
    return [
        msgspec.json.encode(Report(agent=agent, ts=ts, counts=Counts(), last_event=ts))
        for ts in times
    ]


def test_a_new_worker_reads_recent_reports_whole_and_samples_the_rest(
    kafka, kafka_env, monkeypatch
):
    monkeypatch.setattr(follower, "HISTORY_RECORDS", 10)
    monkeypatch.setattr(follower, "SAMPLE_RECORDS", 20)
    cluster = Cluster(KafkaConnection.parse(kafka), Topics(kafka_env))
    prepare_topics(cluster, 1)
    publish(kafka, cluster.topics.reports, reports("gone", range(20)), key=b"gone")
    publish(kafka, cluster.topics.reports, [*reports("a", range(109)), b"not JSON"], key=b"a")
    seen = []

    async def start():
        reader = follower.OutputReader(cluster, seen.append, seen.append)
        following = asyncio.gather(reader.follow_actions_and_alerts(), reader.follow_reports())
        await reader.sample_older_reports()
        following.cancel()

    asyncio.run(start())

    assert {report.agent for report in seen} == {"a"}
    recent, sampled = [report.ts for report in seen[:9]], [report.ts for report in seen[9:]]
    assert recent == list(range(100, 109))
    assert [ts // 20 for ts in sampled] == [0, 1, 2, 3, 4]

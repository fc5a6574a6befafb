import json

import pytest

from tests.support.engine import DAY, HOUR, Bench

FEW_IDS = {"defaults": {"limits": {"ids": 16}}}


def batch(sender, **fields):
    events = ({"type": "turn", "agent": "a", "id": f"{sender}-{n}", **fields} for n in range(10))
    return json.dumps(list(events)).encode()


def test_batches_that_are_sent_again_count_once_however_many_senders_there_are():
    bench = Bench(FEW_IDS)
    for _ in range(3):
        for sender in range(200):
            bench.append(batch(sender))
        bench.wait(1500)
        bench.restart()
    counts = bench.report().counts
    assert (counts.events, counts.duplicates) == (2000, 4000)


def test_equal_batches_without_ids_are_different_work():
    bench = Bench(FEW_IDS)
    for _ in range(2):
        bench.append(batch(0, id=None))
    assert bench.report().counts.events == 20


def test_a_batch_that_was_rejected_may_be_sent_again():
    bench = Bench(FEW_IDS)
    early = batch(0, ts=bench.now + 700)
    bench.append(early)
    bench.wait(200)
    bench.append(early)
    assert (len(bench.rejects), bench.report().counts.events) == (10, 10)


@pytest.mark.parametrize(("later", "events"), [(3590, 30), (7300, 40)])
def test_a_batch_is_known_for_an_hour_or_two(later, events):
    bench = Bench(FEW_IDS)
    for sender in range(3):
        bench.append(batch(sender))
    bench.wait(later)
    bench.restart()
    bench.append(batch(0))
    assert bench.report().counts.events == events


def test_a_clock_that_was_put_back_does_not_shorten_that():
    bench = Bench(FEW_IDS)

    def tick(seconds):
        for _ in range(int(seconds) // 2):
            bench.now += 2
            bench.append(b'{"type":"tick","ts":%f}' % bench.now)

    bench.now = hour = bench.now // HOUR * HOUR + HOUR
    tick(100)
    bench.now += DAY
    tick(30)
    bench.append(batch("in the leap"))
    bench.now -= DAY
    tick(hour + HOUR - 10 - bench.now)
    assert bench.partition.clock.now == pytest.approx(bench.now, abs=2)
    for sender in range(4):
        bench.append(batch(sender))
    tick(20)
    bench.append(batch(0))
    assert bench.report().counts.events == 50


def test_nor_does_a_log_with_no_arrivals():
    partition = Bench(FEW_IDS).partition
    hour = 500_000 * HOUR
    first = batch(0, ts=hour - 60)
    for offset, record in enumerate([first, *(batch(n, ts=hour + n) for n in (1, 2, 3)), first]):
        partition.apply(record, None, offset)
    assert partition.report("a").counts.events == 40

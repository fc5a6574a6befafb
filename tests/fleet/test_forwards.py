"""Forwards are signed, and none that the first release wrote is lost."""

import json

import pytest

from tests.support.engine import DAY, Bench
from trimtab.processors.engine.forwarding import MISSIGNED
from trimtab.wire.topics import home_partition

HOME = home_partition("a", 3)
AWAY, THIRD = (HOME + 1) % 3, (HOME + 2) % 3


def forwards(count, **options):
    away = Bench(number=AWAY, of=3, **options)
    for n in range(count):
        away.append(b' {"type": "call", "agent": "a", "tokens_in": %d}\n' % 10**n)
    return [forward.record for forward in away.partition.forwards]


def unsigned(record):
    return record[: record.index(b',"signature"')] + b"}"


def altered(record, **fields):
    return json.dumps(json.loads(record) | fields).encode()


def received(records, **options):
    home = Bench(number=HOME, of=3, **options)
    for record in records:
        home.append(record)
        home.restart()
    return home


@pytest.mark.parametrize("signature", [None, "0" * 64, "é"])
def test_a_false_forward_displaces_no_real_event(signature):
    real, event = forwards(3), {"type": "call", "agent": "a"}
    false = altered(real[0], source=[AWAY, 10**9, 0], event=event, signature=signature)
    home = received([false, real[0], false, *real])
    assert home.report().counts.tokens_in == 111
    assert {reject.reason for reject in home.rejects} == ({MISSIGNED} if signature else set())


@pytest.mark.parametrize("elsewhere", [{"number": THIRD}, {"number": HOME, "env": "staging"}])
def test_a_true_forward_is_false_anywhere_else(elsewhere):
    bench = Bench(of=3, **elsewhere)
    bench.append(forwards(1)[0])
    assert [reject.reason for reject in bench.rejects] == [MISSIGNED]
    assert not bench.partition.state.forwarded


def test_each_event_counts_once_as_its_sender_changes_between_releases():
    new = forwards(6)
    old = list(map(unsigned, new))
    home = received([*old[:2], *old[:3], *new[1:4], *old[2:5], *new])
    assert (home.report().counts.tokens_in, home.rejects) == (111_111, [])


def test_what_came_unsigned_is_forgotten_after_the_upgrade():
    first, second = forwards(2)
    home = received([unsigned(first)])
    home.now += 2 * DAY
    home.append(second)
    assert not home.partition.state.forwarding.digests


def test_workers_whose_tokens_differ_say_so_and_lose_nothing():
    before, after = forwards(3, secret="the old token"), forwards(3)
    home = received([*before[:2], *after])
    assert (home.report().counts.tokens_in, len(home.rejects)) == (111, 2)


def test_with_no_token_events_are_still_forwarded():
    home = received(2 * forwards(2, secret=None), secret=None)
    assert (home.report().counts.tokens_in, home.rejects) == (11, [])

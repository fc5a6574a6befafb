import random
import zlib

import pytest

from trimtab.processors.engine.migrations import repack
from trimtab.processors.engine.snapshot import Snapshots
from trimtab.processors.store.blob import Blob
from trimtab.processors.store.recent import Block, Recent, RecentState
from trimtab.processors.store.shelf import Shelf, ShelfState, hash_of

HORIZONS = [1, 7, 100, 3000]


def restored(state):
    stored = Snapshots().dump("key", {"state": state})
    return Snapshots().load("key", stored, {"state": type(state)})["state"]


@pytest.mark.parametrize("horizon", HORIZONS)
def test_keys_within_the_horizon_are_held_and_those_well_past_it_are_not(horizon):
    rng, state = random.Random(horizon), RecentState()
    recent, slack = Recent(state, horizon), max(horizon // 4, 1)
    for number in range(3 * horizon + 50):
        assert not recent.seen(f"k{number}", number)
        assert recent.seen(f"k{max(number - rng.randrange(horizon), 0)}", number)
        assert f"k{number - horizon - slack}" not in recent
        if rng.random() < 0.01:
            recent = Recent(state := restored(state), horizon)
    assert horizon - 1 <= recent.span(number) < horizon + slack


@pytest.mark.parametrize("horizon", HORIZONS)
@pytest.mark.parametrize("longest", [20, 9000])
def test_a_shelf_gives_back_each_value_under_each_of_its_keys(horizon, longest):
    rng, state, values = random.Random(horizon), ShelfState(), []
    shelf, slack = Shelf(state, horizon), max(horizon // 4, 1)
    for number in range(2 * horizon + 50):
        values.append(rng.randbytes(4) * (rng.randrange(longest) // 4))
        shelf.put([f"id{number}", f"trace{number}"], values[-1], number)
        back = max(number - rng.randrange(horizon), 0)
        assert shelf.get(f"id{back}") == shelf.get(f"trace{back}") == values[back]
        assert shelf.get(f"id{number - horizon - slack}") is None
        if rng.random() < 0.01:
            shelf = Shelf(state := restored(state), horizon)


def test_a_shelf_keeps_every_value_of_a_key_and_amendments_push_nothing_out():
    shelf = Shelf(ShelfState(), horizon=16)
    for number in range(16):
        shelf.put([f"k{number}"], b"first", 0)
        shelf.put([f"k{number}"], b"x" * 70_000, 0, counts=False)
        shelf.put([f"k{number}"], b"last", 0, counts=False)
    assert list(shelf.find(hash_of("k0"))) == [b"last", b"x" * 70_000, b"first"]


def test_a_long_block_finds_its_keys_and_no_others():
    recent, keys = Recent(RecentState(), 1 << 18), [f"k{number}" for number in range(5000)]
    assert not any(recent.seen(key, 0) for key in keys)
    assert all(key in recent for key in keys)
    assert not any(f"other {key}" in recent for key in keys)


def test_a_shelf_of_format_1_keeps_its_values():
    keys, values = b"", b""
    for number in range(50):
        for key in f"turn{number}", f"trace{number}":
            keys += (hash_of(key) | len(values)).to_bytes(8, "little")
        values += (3).to_bytes(4) + b"%03d" % number
    state = ShelfState([Block(0.0, 50, len(keys), Blob(keys + zlib.compress(values, 1)))])
    for _ in range(2):
        repack(state)
        shelf = Shelf(state, 400)
        found = [(shelf.get(f"turn{n}"), shelf.get(f"trace{n}")) for n in range(50)]
        assert found == [(b"%03d" % n,) * 2 for n in range(50)]
        state = restored(state)

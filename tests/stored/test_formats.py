"""What any release has stored must open whole. The changelog holds the same keys as the file."""

import json
import lzma
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tests.stored.make import BATCH
from tests.support.service import Served
from trimtab.processors.engine.partition import Partition
from trimtab.processors.engine.snapshot import FORMAT
from trimtab.processors.store import shelf
from trimtab.processors.store.shelf import ShelfState
from trimtab.streams.embedded.past import revive
from trimtab.streams.embedded.store import Reader
from trimtab.wire.config.loader import load_config
from trimtab.wire.outputs import Action, Alert, Output
from trimtab.wire.reports import Report


@pytest.fixture(params=range(1, FORMAT + 1))
def release(request):
    return Path(__file__).parent / f"format-{request.param}"


def unpack(release, folder):
    folder.mkdir(exist_ok=True)
    (folder / "trimtab.db").write_bytes(lzma.decompress((release / "trimtab.db.xz").read_bytes()))


def outputs(release):
    return (release / "outputs.jsonl").read_bytes().splitlines()


def assert_kept(old, new):
    """Fields may have been added."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key])
    elif isinstance(old, list):
        for before, after in zip(old, new, strict=True):
            assert_kept(before, after)
    else:
        assert new == (pytest.approx(old, abs=1e-4) if isinstance(old, float) else old)


def test_the_state_reports_what_it_did_when_it_was_stored(release, tmp_path):
    unpack(release, tmp_path)
    with closing(Reader(tmp_path)) as reader:
        partition = Partition(load_config(release / "config.json"), reader.state())
        assert set(map(type, map(revive, reader.past()))) >= {Report, Action, Alert}
    reports = [each for each in map(json.loads, outputs(release)) if each["type"] == "report"]
    assert all(report["alerts"] for report in reports)
    for report in reports:
        assert_kept(report, json.loads(msgspec.json.encode(partition.report(report["agent"]))))


def test_the_service_starts_on_the_file_and_applies_the_rest_of_its_log(release, tmp_path):
    with Served(tmp_path, config=(release / "config.json").read_text()) as served:
        unpack(release, served.data)
        served.start()
        for agent, counts in json.loads((release / "counts.json").read_text()).items():
            assert served.report(agent, counts["events"])["counts"]["events"] == counts["events"]


def shelves(part):
    if isinstance(part, ShelfState):
        yield part
    elif isinstance(part, msgspec.Struct):
        for each in msgspec.structs.astuple(part):
            yield from shelves(each)


def test_every_full_block_of_every_shelf_can_be_read(release, tmp_path):
    unpack(release, tmp_path)
    with closing(Reader(tmp_path)) as reader:
        agents = Partition(load_config(release / "config.json"), reader.state()).agents.values()
    states = [state for agent in agents for state in agent.states().values()]
    blocks = [block for state in states for each in shelves(state) for block in each.full]
    assert blocks
    assert all(len(shelf._contents(block)) >= block.entries for block in blocks)


@pytest.mark.parametrize("release", range(2, FORMAT + 1), indirect=True)
def test_a_batch_that_was_counted_is_still_known(release, tmp_path):
    unpack(release, tmp_path)
    with closing(Reader(tmp_path)) as reader:
        partition = Partition(load_config(release / "config.json"), reader.state())
    batches = partition._batches  # its event's id would hide a loss from any report
    assert batches.is_repeat(batches.digest(BATCH, "panel"))


def test_the_records_on_the_output_topics_are_still_read(release):
    for line in outputs(release):
        output = msgspec.json.decode(line, type=Output | Report)
        assert_kept(json.loads(line), json.loads(msgspec.json.encode(output)))

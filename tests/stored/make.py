"""Stores today's format for later releases to open: `python -m tests.stored.make`.

Run it once for each new format, and never again for one that has been released.
"""

import copy
import lzma
import shutil
import tempfile
import zlib
from pathlib import Path

import msgspec

from tests.support import unruly
from tests.support.engine import Bench
from trimtab.processors.engine.snapshot import FORMAT
from trimtab.streams.embedded.past import Thinner
from trimtab.streams.embedded.store import FILE_NAME, Writer

CHECKPOINT_AT, LOG_ENDS_AT = 0.75, 0.76  # of the log: in the midst of its incidents

CONFIG = copy.deepcopy(unruly.CONFIG)
CONFIG["agents"]["classical"]["rollout"] = {"name": "next", "knobs": {"prompt": "v2"}}
CONFIG["agents"]["steered"]["fallback"] = {"name": "spare", "knobs": {"model": "large"}}
BATCH = b'[{"type":"gate","agent":"panel","id":"in-a-batch","gate":"form","verdict":"pass"}]'


def sliced(record):
    """With a model, attributes and an arm, so that slices, the fleet and rollouts hold state."""
    number = zlib.crc32(record)
    turn = b'"attributes":{"tenant":"t%d"},"arm":"%b"' % (
        number % 3,
        b"steered" if number % 8 else b"next",
    )
    for kind, more in (b"turn", turn), (b"call", b'"model":"small"'):
        record = record.replace(b'{"type":"%b"' % kind, b'{"type":"%b",%b' % (kind, more))
    return record


def main():
    log = [(arrival, sliced(record)) for arrival, record in unruly.log(seed=3)]
    bench = Bench(CONFIG)
    applied, end = int(CHECKPOINT_AT * len(log)), int(LOG_ENDS_AT * len(log))
    log.insert(applied - 1, (log[applied - 1][0], BATCH))
    for bench.now, record in log[:applied]:
        bench.append(record)
    reports = [bench.report(agent) for agent in unruly.AGENTS]
    outputs = [*{type(output): output for output in bench.outputs}.values(), *reports]
    past = list(filter(None, map(Thinner().keep, outputs)))

    scratch = Path(tempfile.mkdtemp())
    writer = Writer(scratch, None)
    writer.append([(offset, *log[offset]) for offset in range(applied - 1, end)])
    writer.checkpoint(bench.partition.checkpoint(), past)
    writer.close()
    for bench.now, record in log[applied:end]:
        bench.append(record)

    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir()
    (folder / f"{FILE_NAME}.xz").write_bytes(lzma.compress((scratch / FILE_NAME).read_bytes()))
    (folder / "outputs.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(outputs))
    (folder / "config.json").write_bytes(msgspec.json.encode(CONFIG))
    counts = {agent: bench.report(agent).counts for agent in unruly.AGENTS}
    (folder / "counts.json").write_bytes(msgspec.json.encode(counts))
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()

"""What the console costs a worker with 1,000 agents: python -m benchmarks.console"""

import gzip
import itertools
import pickle
import time
import tracemalloc
import uuid

import msgspec

from tests.console.story import STEERED, Story
from tests.support.engine import Bench
from trimtab.console import views
from trimtab.console.history import History
from trimtab.processors.engine.past import Past
from trimtab.processors.engine.trail import CAPS, Log
from trimtab.wire.outputs import Alert
from trimtab.wire.reports import Report

AGENTS = 1000


def main():
    world = Story(end=1_750_000_000, days=30)
    story = [each for each in world.published() if each.agent == "support"]
    reports = [each for each in story if isinstance(each, Report)]

    tracemalloc.start()
    history = History()
    for output in story:
        history.add(output)
    print(f"history of one steered agent: {tracemalloc.get_traced_memory()[0] / 1000:.0f} kB")
    tracemalloc.stop()

    began, one = time.process_time(), History()
    for report in reports:
        one.add(report)
    print(f"folding a report: {(time.process_time() - began) / len(reports) * 1e6:.0f} µs")

    fleet, packed = {}, pickle.dumps(history.of("support"))
    for name in map(str, range(AGENTS)):
        fleet[name] = msgspec.structs.replace(reports[-1], agent=name)
        history._agents[name] = pickle.loads(packed)
    began = time.process_time()
    body = msgspec.json.encode(views.fleet(fleet, history))
    gzip.compress(body, 6)
    spent = (time.process_time() - began) * 1000
    print(f"the fleet page, all paging: {spent:.0f} ms, {len(body) / 1000:.0f} kB before gzip")

    past = Past.of(world.engine._partition.agents["support"])
    began = time.process_time()
    body = gzip.compress(msgspec.json.encode(views.past(past.trail, past.curves())), 6)
    spent = (time.process_time() - began) * 1000
    print(f"reading its past: {spent:.0f} ms, {len(body) / 1000:.0f} kB after gzip")
    size = sum(log.size for log in past.trail.logs.values()) / 1000
    print(f"its trail: {size:.0f} kB, with {len(past.trail.actions())} changes of knobs")
    print(f"changes of knobs that fit: {room(past.trail.entries('steering'), 'steering')}")
    print(f"commands that fit: {room(commands(), 'commands')}")
    print(f"alerts that fit: {room(alerts(), 'alerts')}")


def room(entries, lane):
    """How many such entries a full lane holds, going by what each takes in the first page."""
    log, count = Log(), 0
    for entry in entries:
        log.append(entry, CAPS[lane])
        count += 1
        if log.pages:
            break
    return count * CAPS[lane] // log.size


def commands():
    bench = Bench(STEERED)
    for n in itertools.count():
        bench.now += 977.123
        said = {"by": "Ana", "reason": f"looking into ticket {n * 7919}", "duration": 60}
        audit = bench.command("set", knobs={"examples": 1 + n % 10}, **said)[-1]
        audit.id = audit.command.id = uuid.uuid4().hex
        yield audit


def alerts():
    for seed in itertools.count():
        story = Story(end=1_750_000_000 + 977 * seed, days=4, seed=seed).published()
        yield from (each for each in story if isinstance(each, Alert) and each.agent != "trimtab")


if __name__ == "__main__":
    main()

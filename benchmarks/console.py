"""What the console costs a worker with 1,000 agents: python -m benchmarks.console"""

import gzip
import pickle
import time
import tracemalloc

import msgspec

from tests.console.story import Story
from trimtab.console import views
from trimtab.console.history import History
from trimtab.wire.reports import Report

AGENTS = 1000


def main():
    story = [each for each in Story(end=1_750_000_000).published() if each.agent == "support"]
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

    fleet, past = {}, pickle.dumps(history.of("support"))
    for name in map(str, range(AGENTS)):
        fleet[name] = msgspec.structs.replace(reports[-1], agent=name)
        history._agents[name] = pickle.loads(past)
    began = time.process_time()
    body = msgspec.json.encode(views.fleet(fleet, history))
    gzip.compress(body, 6)
    spent = (time.process_time() - began) * 1000
    print(f"the fleet page, all paging: {spent:.0f} ms, {len(body) / 1000:.0f} kB before gzip")


if __name__ == "__main__":
    main()

"""The engine's CPU per event and memory per agent, against another release in the same run.

    python -m benchmarks.engine PYTHON_OF_THE_OTHER_RELEASE

Each release learns the same 40 days of one agent, and then both take turns at the same busy
minutes. The other interpreter runs this file too, so its worker uses only what both releases have.
"""

import gc
import pickle
import random
import statistics
import subprocess
import sys
import time
import tracemalloc

START = 1_750_000_000.0
TASKS_A_SECOND = 0.625  # five events a second: one of 200 agents that send 1,000 between them
ROUNDS, TASKS_A_ROUND = 12, 750
FULL = 8  # the last rounds, by which every horizon has filled
CASES = {  # tenants, and whether config turns everything on
    "no attributes": (0, True),
    "six attributes": (60, True),
    "ten times the tenants": (600, True),
    "no config and no attributes": (0, False),
    "no config and six attributes": (60, False),
}


def records(rng, tenants, first, times):
    from benchmarks.speed import traffic
    from trimtab.wire.records import encode_event

    for number, ts in enumerate(times, first):
        more = {"ts": ts}
        if tenants:  # a conversation's turns share theirs
            more["attributes"] = traffic.attributes(random.Random(number // 4), tenants)
        for event in traffic.task(rng, "a", number):
            yield encode_event({k: v for k, v in event.items() if v is not None} | more)


def work():
    """Apply each list of records that arrives, and answer with the CPU time; last, the memory."""
    import trimtab

    source, sink = sys.stdin.buffer, sys.stdout.buffer
    partition = trimtab.Engine(pickle.load(source))._partition
    stored, moments = {}, []
    while batch := pickle.load(source):
        began = time.process_time()
        for offset, record in enumerate(batch, partition.state.offset + 1):
            partition.apply(record, None, offset)
        partition.outputs.clear()
        pickle.dump((time.process_time() - began) / len(batch), sink)
        sink.flush()
        stored = {k: v for k, v in (stored | partition.checkpoint()).items() if v is not None}
        moments.append(pickle.dumps(stored))
    partition.report("a")  # what the first one sets up is shared by every agent
    tracemalloc.start()
    copies = [type(partition)(partition.config, pickle.loads(each)) for each in moments[-FULL:]]
    for each in copies:
        each.report("a")
    gc.collect()
    pickle.dump(tracemalloc.get_traced_memory()[0] / len(copies), sink)


def compare(pythons, tenants, configured):
    from benchmarks.speed import traffic

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([each, "-P", __file__, "--work"], **pipes) for each in pythons]

    def ask(message):
        for worker in workers:
            pickle.dump(message, worker.stdin)
            worker.stdin.flush()
            yield pickle.load(worker.stdout)

    for worker in workers:
        pickle.dump(traffic.CONFIG if configured else None, worker.stdin)
    rng, past = random.Random(0), traffic.HISTORY_DAYS * traffic.HISTORY_TASKS_PER_DAY
    gap = 86_400 / traffic.HISTORY_TASKS_PER_DAY
    quiet = list(
        ask(list(records(rng, tenants, 0, (START + (n - past) * gap for n in range(past)))))
    )
    rounds = []
    for first in range(0, ROUNDS * TASKS_A_ROUND, TASKS_A_ROUND):
        times = (START + n / TASKS_A_SECOND for n in range(first, first + TASKS_A_ROUND))
        rounds.append(list(ask(list(records(rng, tenants, past + first, times)))))
    memory = list(ask([]))
    for worker in workers:
        worker.communicate()
    return quiet, rounds, memory


def main():
    print("Each figure is this release's, and its ratio to the other's.")
    for name, case in CASES.items():
        quiet, rounds, (ours, theirs) = compare([sys.executable, sys.argv[1]], *case)
        cpu = statistics.median(each[0] for each in rounds)
        ratio = statistics.median(each[0] / each[1] for each in rounds)
        print(
            f"{name}: busy {cpu * 1e6:.1f} µs an event ({ratio:.2f}); "
            f"at 200 turns a day {quiet[0] * 1e6:.0f} µs ({quiet[0] / quiet[1]:.2f}); "
            f"{ours / 1e6:.2f} MB an agent ({ours / theirs:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    work() if sys.argv[1] == "--work" else main()

"""The client's CPU for each event, over that of another release, as the two take turns.

    python -m benchmarks.client_cost PYTHON_OF_THE_OTHER_RELEASE

This release's turns carry six attributes; the other's need not know of them.
"""

import logging
import socket
import statistics
import subprocess
import sys
import time

import trimtab

REPEATS, ROUNDS = 300, 200
SCORE = {"type": "score", "trace": "t-17", "judge": "gpt-judge", "value": 0.9}
ATTRIBUTES = {"tenant": "t3", "language": "de", "region": "eu-west", "channel": "voice"}
ATTRIBUTES |= {"seats": 40, "trial": False}


def emit(tab, labels):
    tab.emit(SCORE)


def whole_turn(tab, labels):
    with tab.turn(conversation="c-81", **labels) as turn:
        turn.call("small", tokens_in=900, tokens_out=80, latency=0.4)
        turn.tool("search", args={"query": "refund"}, result=["a", "b"])
        turn.score(0.9, judge="gpt-judge")


def scored_turn(tab, labels):
    with tab.turn(conversation="c-81", **labels) as turn:
        turn.score(0.9, judge="gpt-judge")


def bare_turn(tab, labels):
    with tab.turn(conversation="c-81", **labels):
        pass


WORK = {work.__name__: work for work in (emit, whole_turn, scored_turn, bare_turn)}


def serve_timings(url, labels):
    """For each name on standard input, print the calling thread's CPU time for that work."""
    logging.disable(logging.WARNING)  # the service is down on purpose
    tab = trimtab.connect(url, "bench", knobs={"examples": 3}, queue_size=10**6)
    for line in sys.stdin:
        work, began = WORK[line.strip()], time.thread_time()
        for _ in range(REPEATS):
            work(tab, labels)
        print(time.thread_time() - began, flush=True)
    assert tab.stats.dropped == tab.stats.rejected == 0
    tab.close(0)


def main(other):
    def start(python, mode):
        command = [python, "-P", __file__, mode, f"http://127.0.0.1:{held.getsockname()[1]}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def timed(process, name):
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with start(sys.executable, "--attributes") as ours, start(other, "--plain") as theirs:
            for name in WORK:
                ratios = [timed(ours, name) / timed(theirs, name) for _ in range(ROUNDS)]
                low, median, high = statistics.quantiles(ratios)
                print(f"{name:12} {median:.2f} times (quartiles {low:.2f} and {high:.2f})")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [mode, url]:
            serve_timings(url, {"attributes": ATTRIBUTES} if mode == "--attributes" else {})
        case [other]:
            main(other)
        case _:
            sys.exit(__doc__)

"""An agent that runs until it is stopped, on whichever release's client is on its path."""

import json
import signal
import sys
import threading

import trimtab

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
url, env = sys.argv[1], sys.argv[2] or None
tab = trimtab.connect(url, "support", knobs={"examples": 1}, env=env, block=True)
print(trimtab.__file__)
turns, last = 0, None
while not stopping.wait(0.02):
    with tab.turn() as turn:
        turn.score(0.5)
    turns += 1
    if (now := f"running {turn.knobs['examples']} examples, {turn.mode}") != last:
        print(last := now)
print(json.dumps({"turns": turns, "flushed": tab.close()}))

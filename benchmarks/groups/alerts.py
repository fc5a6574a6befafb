"""How soon the alerts on groups and feedback fire on simulated faults, and how often wrongly.

python -m benchmarks.groups.alerts [divergence|everyone|feedback] [RUNS] [FIRST_SEED]
"""

import math
import sys
from itertools import islice
from statistics import median

import trimtab
from tests.support.learner import BAD_ITEM, FAULTS, Learner
from tests.support.panel import MEMBERS, Panel
from trimtab.wire.outputs import Alert

PANELS = {  # rounds of history, and the questions
    "4 choices, 300 rounds": (300, {}),
    "4 choices, 1,000 rounds": (1000, {}),
    "yes or no, 1,000 rounds": (1000, {"choices": 2}),
    "shared failures, 1,000 rounds": (1000, {"spread": 0.9}),
    "runs of hard questions, 1,000 rounds": (1000, {"spread": 0.9, "run": 20}),
    "4 choices, 30 days": (6000, {"gap": 432}),
}


def pages(panel, engine, rounds):
    for played, output in panel.play(engine, rounds):
        is_ours = isinstance(output, Alert) and output.name == "GroupDivergence"
        if is_ours and output.state == "firing":
            yield played, output


def divergence(seeds):
    """One of five members falls from 85% to 50%."""
    for name, (history, options) in PANELS.items():
        delays, named, false = [], 0, 0
        for seed in seeds:
            engine = trimtab.Engine({"defaults": {"group": {"members": MEMBERS}}})
            panel, culprit = Panel(seed, **options), MEMBERS[seed % len(MEMBERS)]
            false += len(list(pages(panel, engine, history)))
            panel.skill[culprit] = 0.5
            delay, page = next(pages(panel, engine, 600), (math.inf, None))
            delays.append(delay)
            named += page is not None and page.labels.get("member") == culprit
        print(
            f"{name}: median {median(delays):g} rounds; named in {named} of {len(seeds)}; "
            f"{false} false pages in {history * len(seeds):,} healthy rounds",
            flush=True,
        )


def everyone(seeds, history=2000):
    """All five fall from 85% to 60%, so a page should name none."""
    found = []
    for seed in seeds:
        engine = trimtab.Engine({"defaults": {"group": {"members": MEMBERS}}})
        panel = Panel(seed, gap=432)
        list(pages(panel, engine, history))
        panel.skill = dict.fromkeys(MEMBERS, 0.6)
        found += list(islice(pages(panel, engine, 600), 1))
    blamed = sum("member" in page.labels for _, page in found)
    delay = median([delay for delay, _ in found] or [math.inf])
    print(f"everyone: {len(found)} of {len(seeds)} paged, median {delay:g}; {blamed} blamed one")


def feedback(seeds, healthy=500, faulty=700):
    for fault, own in FAULTS.items():
        delays, false = [], 0
        for seed in seeds:
            learner, engine = Learner(f"{fault}{seed}"), trimtab.Engine()
            false += sum(alert.state == "firing" for _, alert in learner.play(engine, healthy))
            learner.begin(fault)
            fired = [(n, a) for n, a in learner.play(engine, faulty) if a.state == "firing"]
            right = [
                n
                for n, alert in fired
                if alert.name == own and alert.evidence.get("items", [BAD_ITEM]) == [BAD_ITEM]
            ]
            false += len(fired) - len(right)
            delays += right[:1]
        caught = f"{own} in {len(delays)} of {len(seeds)}, median {median(delays or [0]):g} tasks"
        print(f"{fault}: {caught if own else 'no alert is due'}; {false} wrong alerts", flush=True)


def main(which=None, runs=40, first=1000):
    for trial in divergence, everyone, feedback:
        if which in (None, trial.__name__):
            trial(range(int(first), int(first) + int(runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])

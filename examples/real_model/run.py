"""Trimtab steers a real model through a shift in the wording of its inputs.

    pip install -r examples/real_model/requirements.txt
    python examples/real_model/run.py

The knob is the share of requests that go to the larger of two models. The middle third of each
run is worded in a roundabout way. Decoding is greedy, so each answer is worked out only once.
"""

import functools
import random
from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any, NamedTuple

import task
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import trimtab

SMALL, LARGE = "google/flan-t5-small", "google/flan-t5-base"
CONTROL = {"setpoint": 0.8, "start": 0.0, "knobs": {"large_share": {"from": 0.0, "to": 1.0}}}
POLICIES = {"Unsteered": 0.0, "Steered": None, "Always full effort": 1.0}  # their fixed shares
PHASE = 400  # turns
RUNS = 10


class Reply(NamedTuple):
    right: bool
    cost: float  # billions of parameters times tokens, which is in proportion to the arithmetic


@functools.cache
def load(name: str) -> tuple[Any, Any]:
    return AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)


@functools.cache
def ask(name: str, item: task.Item) -> Reply:
    tokenizer, model = load(name)
    question = tokenizer(task.prompt(item), return_tensors="pt")
    answer = model.generate(**question, max_new_tokens=3, do_sample=False)[0]
    tokens = question.input_ids.numel() + answer.numel()
    text = tokenizer.decode(answer, skip_special_tokens=True)
    return Reply(task.is_right(item, text), model.num_parameters() * tokens / 1e9)


def serve(requests: list[task.Item], fixed: float | None, rng: random.Random) -> Iterator[Reply]:
    engine = trimtab.Engine({"agents": {"parcels": {"control": CONTROL}}})
    effort, share = 0.0, fixed or 0.0
    for turn, item in enumerate(requests):
        yield (reply := ask(LARGE if rng.random() < share else SMALL, item))
        if fixed is None:
            score = {"type": "score", "agent": "parcels", "value": float(reply.right)}
            for output in engine.feed(score | {"ts": 1.7e9 + 10 * turn, "effort": effort}):
                if hasattr(output, "knobs"):
                    effort, share = output.effort, output.knobs["large_share"]


def measure_knob() -> None:
    """On other draws than the runs use."""
    print("| Share right | Plain | Roundabout |\n|---|---|---|")
    rng = random.Random("knob")
    sets = task.items(task.PLAIN, 15, rng), task.items(task.ROUNDABOUT, 48, rng)
    for name in (SMALL, LARGE):
        shares = (mean(ask(name, item).right for item in items) for items in sets)
        print(f"| {name} | {' | '.join(f'{share:.2f}' for share in shares)} |")


def compare_policies() -> None:
    rng = random.Random("runs")
    plain, roundabout = task.items(task.PLAIN, 30, rng), task.items(task.ROUNDABOUT, 160, rng)
    runs = [
        [item for pool in (plain, roundabout, plain) for item in rng.choices(pool, k=PHASE)]
        for _ in range(RUNS)
    ]
    print("\n| Policy | Right, overall | Right, shifted | Cost, overall | Cost, shifted |")
    print("|---|---|---|---|---|")
    for policy, fixed in POLICIES.items():
        replies = [list(serve(requests, fixed, rng)) for requests in runs]
        cells = []
        for measure in Reply._fields:
            for part in (slice(None), slice(PHASE, 2 * PHASE)):
                means = [mean(getattr(reply, measure) for reply in run[part]) for run in replies]
                cells.append(f"{mean(means):.2f} ± {stdev(means):.2f}")
        print(f"| {policy} | {' | '.join(cells)} |")


if __name__ == "__main__":
    measure_knob()
    compare_policies()

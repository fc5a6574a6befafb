"""A rollout decides whether a real model can do with a shorter prompt. See README.md."""

import argparse
import itertools
import random
import sys
import time
from collections import defaultdict
from statistics import mean

import task
from openai import OpenAI

import trimtab
from trimtab.client.adapters.openai import wrap

AGENT = "parcels"
INSTRUCTION = [("system", "Reply with only the city that the parcel goes to.")]
OSLO = [("user", "Send it to Oslo."), ("assistant", "Oslo")]
LIMA = [("user", "I am in Lima now."), ("assistant", "Lima")]
PROMPTS = {"long": INSTRUCTION + OSLO + LIMA, "short": OSLO}
REQUESTS = [
    task.Item(wording.format(to=city), city)
    for wording, city in itertools.product(task.PLAIN, task.CITIES)
]
MOST_TURNS = 5_000  # so that a rollout that cannot decide does not run for ever
PATIENCE = 30.0  # seconds for Trimtab to answer


def answers_right(llm: OpenAI, model: str, prompt: str, request: task.Item) -> bool:
    said = [*PROMPTS[prompt], ("user", request.message)]
    messages = [{"role": role, "content": text} for role, text in said]
    reply = llm.chat.completions.create(model=model, messages=messages, max_tokens=4, temperature=0)
    return task.is_right(request, reply.choices[0].message.content or "")


def check(llm: OpenAI, model: str) -> None:
    """Trimtab has no part in this. Decoding is greedy, so asking everything once is the truth."""
    for prompt in PROMPTS:
        right = sum(answers_right(llm, model, prompt, request) for request in REQUESTS)
        print(f"{prompt}: right on {right} of all {len(REQUESTS)} requests", flush=True)


def serve(llm: OpenAI, model: str, url: str) -> None:
    """Answer requests until the rollout ends."""
    scores: dict[str, list[bool]] = defaultdict(list)
    with trimtab.connect(url, AGENT, knobs={"prompt": "long"}) as tab:
        if not tab.ready(PATIENCE):
            sys.exit(f"Nothing answers at {url}; start `trimtab serve` first.")
        llm = wrap(llm, tab)  # from here on, each call is recorded with its tokens and latency
        began = time.monotonic()
        for request in random.choices(REQUESTS, k=MOST_TURNS):
            with tab.turn() as turn:
                right = answers_right(llm, model, turn.knobs["prompt"], request)
                turn.score(float(right), judge="exact-match")
            scores[turn.knobs["prompt"]].append(right)
            rollout = tab.action and tab.action.rollout
            if rollout and rollout.state != "ramping":
                print(tab.action.reason)
                break
            if not rollout and time.monotonic() - began > PATIENCE:
                sys.exit("No rollout is under way; start `trimtab serve` with rollout.yaml.")
        else:
            print(f"There is no verdict yet: see `trimtab rollout status {AGENT}`.")
    for prompt, each in scores.items():
        print(f"{prompt}: {mean(each):.3f} over {len(each)} turns")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["serve", "check"])
    parser.add_argument("--server", default="http://127.0.0.1:8000/v1", help="OpenAI-compatible")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--trimtab", default="http://127.0.0.1:8470")
    given = parser.parse_args()
    local = OpenAI(base_url=given.server, api_key="unused")
    if given.step == "check":
        check(local, given.model)
    else:
        serve(local, given.model, given.trimtab)

"""A checkable task: name the city that a customer wants a parcel sent to.

Plain messages name one city. Roundabout ones name two. The wordings were written by a model.
"""

import random
from typing import NamedTuple

CITIES = ["Paris", "London", "Berlin", "Madrid", "Rome", "Boston", "Tokyo", "Sydney", "Dublin"]
PLAIN = [
    "Please send my parcel to {to}.",
    "I would like the order delivered to {to}.",
    "Ship it to my home in {to}, thanks.",
    "My delivery address is in {to}.",
    "Can you post this to {to}?",
]
ROUNDABOUT = [
    "I used to live in {other}, but these days I am in {to}.",
    "Not {other}, please. {to} is the right one.",
    "Your records say {other}, which is wrong. I live in {to}.",
    "I have moved to {to} from {other}.",
    "Bill my office in {other}, and get the box to me in {to}.",
    "{to} would be best, as nobody is home in {other}.",
    "It was meant to go to {other}, but make it {to} instead.",
    "I am writing from {other}, but it is a gift for my aunt in {to}.",
]
QUESTION = "Message: {}\nWhich city should the parcel be sent to?\nAnswer:"


class Item(NamedTuple):
    message: str
    city: str


def items(wordings: list[str], count: int, rng: random.Random) -> list[Item]:
    pairs = (rng.sample(CITIES, 2) for _ in range(count))
    return [
        Item(wordings[n % len(wordings)].format(to=to, other=other), to)
        for n, (to, other) in enumerate(pairs)
    ]


def prompt(item: Item) -> str:
    return QUESTION.format(item.message)


def is_right(item: Item, answer: str) -> bool:
    return answer.strip(" .").lower() == item.city.lower()

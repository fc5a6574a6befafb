"""Which arm of an experiment, or which side of a rollout, a conversation is in.

The rule uses only SHA-256, so that a client in any language can follow it.
"""

from collections.abc import Mapping
from hashlib import sha256

STEERED = "steered"  # the controller's own arm: whatever share the experiments leave
UNSTEERED = "unsteered"  # no action was applied. Not a random sample, so never compared


def stable_fraction(text: str) -> float:
    """A number in [0, 1) that looks random and is the same in every process."""
    return int.from_bytes(sha256(text.encode(errors="replace")).digest()[:4], "big") / 2**32


def arm_of(agent: str, conversation: str, shares: Mapping[str, float]) -> str:
    """The arm of `conversation`, given each experimental arm's share of the traffic.

    Arms take consecutive stretches of [0, 1) in order of name.
    """
    point = stable_fraction(f"{agent}/{conversation}")
    for name in sorted(shares):
        point -= shares[name]
        if point < 0:
            return name
    return STEERED


def rollout_point(agent: str, name: str, conversation: str) -> float:
    """A conversation takes a rollout's knobs once the share is over this, and so keeps them."""
    return stable_fraction(f"{agent}/{name}/{conversation}")

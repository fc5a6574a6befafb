"""What an action's `rollout` means for a turn."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import structs

from trimtab.client.control import apply_action
from trimtab.core.arms import STEERED, UNSTEERED, rollout_point
from trimtab.wire.attributes import attribute_text
from trimtab.wire.outputs import Action, Split

log = logging.getLogger("trimtab")


def apply_rollout(
    newest: Action,
    is_live: bool,
    defaults: Mapping[str, Any],
    member: str | None,
    conversation: str,
    attributes: Mapping[str, Any],
) -> tuple[dict[str, Any], float | None, str]:
    """Like `apply_action`, for an action that has a rollout and that may have expired.

    What was decided outlives the action: losing the service must not undo a promotion, or send
    traffic back to a broken model. What was only on trial ends, since nothing guards it.
    """
    rollout, action = newest.rollout, newest if is_live else None
    assert rollout is not None
    knobs, effort, arm = apply_action(action, defaults, member, conversation)
    splits = [each for each in rollout.beneath if share_of(each, attributes) >= 1]
    if unknown := [name for name in rollout.knobs if name not in defaults]:
        _warn_once(newest.agent, rollout.name, ", ".join(unknown))
    # With none of its knobs, the two sides would be the same, and any candidate would pass.
    if not unknown or len(unknown) < len(rollout.knobs):
        share = share_of(rollout, attributes)
        applies = is_live or share >= 1 or rollout.state == "serving"
        if applies and rollout_point(newest.agent, rollout.name, conversation) < share:
            splits.append(rollout)
            if action and arm in action.arms and share < 1:  # a trial outranks an experiment
                plain = structs.replace(action, arms={})
                knobs, effort, arm = apply_action(plain, defaults, member, conversation)
            arm = rollout.name if arm in (STEERED, UNSTEERED) else arm
        elif is_live and arm == UNSTEERED:
            arm = STEERED  # it was left to the usual setting by chance, so it can be compared
    for split in splits:
        knobs = {name: split.knobs.get(name, value) for name, value in knobs.items()}
    return knobs, effort, arm


def share_of(split: Split, attributes: Mapping[str, Any]) -> float:
    value = attributes.get(split.by) if split.by else None
    return split.share if value is None else split.shares.get(attribute_text(value), split.share)


@lru_cache(maxsize=64)
def _warn_once(agent: str, rollout: str, knobs: str) -> None:
    log.warning("rollout %r sets %s, but %r was connected with no such knob", rollout, knobs, agent)

"""What `trimtab tune` says about each loop in a log."""

from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

import numpy as np

from trimtab.offline.tune import predict
from trimtab.offline.tune.fit import CannotTell, Fit, fit
from trimtab.offline.tune.log import Sample, TunedStream, TuningLog, control_of
from trimtab.wire.config.control import Control
from trimtab.wire.config.loader import Config

HOW_TO_TELL = "Log turns at efforts far apart; `control.arms` can run two at once."


@dataclass
class Advice:
    stream: TunedStream
    notes: list[str]
    control: predict.Settings = field(default_factory=dict)  # empty if there is nothing to tune


def advise(log: TuningLog, config: Config, setpoint: float | None) -> list[Advice]:
    """One for each loop, from the stream with the most scores among those that may steer."""
    ranked: dict[tuple[str, str | None], list[tuple[int, bool, int, TunedStream]]] = {}
    for stream, samples in log.samples.items():
        settings = config.of(stream.agent)
        steer = settings.judges[stream.judge].steer if stream.judge in settings.judges else None
        if steer is not False:
            rank = (stream.metric in settings.metric_weights, bool(steer), len(samples), stream)
            ranked.setdefault(stream[:2], []).append(rank)
    streams = [max(each, key=lambda rank: rank[:3])[3] for each in ranked.values()]
    return [_advise(s, log.samples[s], control_of(config, *s[:2]), setpoint) for s in streams]


def as_config(advice: list[Advice]) -> dict[str, Any]:
    agents: dict[str, Any] = {}
    for each in advice:
        if each.control:
            owner = agents.setdefault(each.stream.agent, {})
            if each.stream.member is not None:
                owner = owner.setdefault("members", {}).setdefault(each.stream.member, {})
            owner["control"] = each.control
    return {"agents": agents}


def _advise(
    stream: TunedStream, samples: list[Sample], control: Control, setpoint: float | None
) -> Advice:
    scores = np.array([sample.value for sample in samples])
    try:
        fitted = fit(np.array([sample.effort for sample in samples]), scores)
    except CannotTell as missing:
        return Advice(stream, [f"The log cannot tell: {missing}.", HOW_TO_TELL])
    delays = [sample.delay for sample in samples if sample.delay is not None]
    delay = median_low(delays) if delays else None
    notes = _describe(fitted, len(samples), delay)
    if fitted.is_useless:
        return Advice(stream, [*notes, "More effort buys no quality here: declare other knobs."])
    aims = (setpoint, control.setpoint, round(float(scores.mean()), 2))
    aim = next(each for each in aims if each is not None)
    fixed = {"setpoint": aim, "start": control.start, "steps": control.steps}
    law, steered = predict.choose(fitted, fixed | {"max_step": control.max_step}, delay or 0)
    for label, outcome in (("steered", steered), ("unsteered", predict.unsteered(fitted, fixed))):
        notes.append(
            f"predicted, {label}: quality {outcome.quality:.3f}, "
            f"{outcome.error:.3f} from the setpoint on average, effort {outcome.effort:.2f}"
        )
    return Advice(stream, notes, fixed | law)


def _describe(fitted: Fit, count: int, delay: int | None) -> list[str]:
    return [
        f"gain: {fitted.gain:.2f} ({fitted.low:.2f} to {fitted.high:.2f}), from {count:,} scores",
        f"noise: {fitted.noise:.3f}{' (pass/fail)' * fitted.pass_fail}",
        "delay: unknown, as no score joins a turn" if delay is None else f"delay: {delay} turns",
    ]

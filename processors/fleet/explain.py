"""The words of `SharedCause`."""

from trimtab.core.wording import duration
from trimtab.processors.fleet.notes import CommonCause
from trimtab.wire.reports.sources import Kind

_CHANGES = {
    "failures": ("is failing", "{current:.0%} of {n} calls failed", "{baseline:.1%}"),
    "quality": ("has lowered scores", "{n} scores averaged {current:.2f}", "{baseline:.2f}"),
    "latency": ("has slowed", "{n} calls typically took {current:.3g} s", "{baseline:.3g} s"),
}
_ADVICE = {
    "model": "check its provider's status, or move to another model",
    "judge": "check the judge's model and prompt",
    "tool": "check the service behind it",
}


def label(where: dict[Kind, str]) -> str:
    return ",".join(f"{kind}={name}" for kind, name in where.items())


def subject(where: dict[Kind, str]) -> str:
    return " or ".join(f"{kind} {name}" for kind, name in where.items())


def summary(finding: CommonCause) -> str:
    evidence, where = finding.evidence, finding.where
    who, agents = subject(where), _agents(evidence["affected_count"])
    who = who[0].upper() + who[1:]
    if evidence["recovered"]:
        return f"{who} has recovered in {agents}; this ends when their own alerts do."
    change, current, usual = _CHANGES[finding.signal]
    text = f"{who} {change} in {agents}"
    if evidence["n"]:
        text += f": in the last {duration(evidence['span'])}, {current.format_map(evidence)}"
        text += f", against a usual {usual.format_map(evidence)}"
    if others := evidence["unaffected_count"]:
        text += f". It has not affected {_agents(others, 'other ')}"
    if len(where) > 1:
        return f"{text}. The two cannot be told apart, as they serve the same turns: check both."
    advice = _ADVICE[next(iter(where))]
    return f"{text}. {advice[0].upper()}{advice[1:]}."


def _agents(count: int, which: str = "") -> str:
    return f"{count} {which}agent" + "s" * (count != 1)

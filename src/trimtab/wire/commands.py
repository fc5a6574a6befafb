"""Operator commands. They travel in the event log, signed so that an agent cannot issue one."""

import hmac
import shlex
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from trimtab.wire.config.rollouts import RolloutPlan
from trimtab.wire.events import AgentName, Amount, Fraction, Name

Mode = Literal["normal", "read_only", "halted"]
KnobValue: TypeAlias = str | bool | int | float
Reason = Annotated[str, Meta(max_length=1024)]

COMMAND_LIFETIME = 300.0  # seconds; a copy that is published later than this is refused


class Command(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The body of `POST /v1/commands`. The route fills in `id` and `ts`."""

    op: Literal["pause", "resume", "set", "accept", "undo", "rollout", "forget", "reload"]
    agent: AgentName
    id: Name = ""
    ts: Amount = 0.0
    by: Name | None = None
    reason: Reason | None = None
    duration: Amount | None = None  # seconds
    member: Name | None = None
    effort: Fraction | None = None
    knobs: dict[Name, KnobValue] | None = None
    mode: Mode | None = None
    alert: Name | None = None
    judge: Name | None = None
    metric: Name | None = None
    # An `accept` with one of these reaches only the processors that list it in `selectors`.
    version: Name | None = None  # empty: the alert that names no version
    where: dict[Name, Name] | None = None  # a slice; empty: the alert about the whole
    step: Literal["start", "promote", "abort"] | None = None  # of a rollout
    plan: RolloutPlan | None = None  # to start
    name: Name | None = None  # of the rollout or fallback to promote or abort; unset: the latest
    value: Name | None = None  # of a rollout's `by`, to promote or abort alone

    def ignored(self) -> list[str]:
        """The fields that were given, and mean nothing to this `op`."""
        others = {name for names in _FIELDS.values() for name in names} - {*_FIELDS[self.op]}
        return sorted(name for name in others if getattr(self, name) is not None)

    def flags(self) -> str:
        """Those of `trimtab accept` that pick the same alerts."""
        pairs = [(name, getattr(self, name)) for name in _FIELDS["accept"] if name != "where"]
        pairs += [("where", f"{name}={value}") for name, value in (self.where or {}).items()]
        return " ".join(f"--{name} {shlex.quote(value)}" for name, value in pairs if value)


_FIELDS = {
    "pause": ("member", "duration"),
    "set": ("member", "duration", "effort", "knobs", "mode"),
    "resume": ("member",),
    "accept": ("alert", "metric", "judge", "member", "version", "where"),
    "undo": ("alert", "metric", "judge", "member", "version", "where"),
    "rollout": ("step", "plan", "name", "value"),
    "forget": (),
    "reload": (),
}


class Signed(Struct, tag="signed", omit_defaults=True):
    agent: AgentName  # for routing only; the signed text names the agent too
    command: str
    signature: Name
    config: bytes = b""  # of a `reload`: a packed ConfigFile, which the signature covers too

    def is_by(self, secret: str) -> bool:
        expected = _mac(self.command, self.config, secret)
        return hmac.compare_digest(self.signature.encode(), expected.encode())


def sign(command: Command, secret: str, config: bytes = b"") -> bytes:
    """The log record that carries `command`."""
    text = msgspec.json.encode(command).decode()
    return msgspec.json.encode(Signed(command.agent, text, _mac(text, config, secret), config))


def _mac(text: str, config: bytes, secret: str) -> str:
    return hmac.new(secret.encode(), text.encode() + config, "sha256").hexdigest()

"""Declaring a tool: what it takes, what it may do, and how to recover when it fails."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args, get_type_hints

import msgspec

from trimtab.client.guard.arguments import Arguments, Reporter
from trimtab.client.guard.results import Halt, Result

Effect = Literal["read", "write", "dangerous"]
Function = Callable[..., Any]


@dataclass(eq=False)
class Tool:
    """A tool and its policy. One that a framework runs needs only its `name`.

    A tool is taken to write unless it says otherwise, so that `read_only` errs on the safe side.
    """

    name: str
    function: Function | None = None
    _: KW_ONLY
    effect: Effect = "write"
    description: str = ""
    schema: Mapping[str, Any] = field(default_factory=dict)  # by default, from the signature
    aliases: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    ask: Mapping[str, str] = field(default_factory=dict)
    idempotent: bool = False  # twice with one idempotency key is as good as once
    attempts: int = 3
    backoff: float = 0.2  # seconds before the first retry
    timeout: float | None = None  # seconds for each attempt
    fallback: Function | None = None
    max_size: int | None = None  # characters of result; more are cut by `shorten`

    def __post_init__(self) -> None:
        if self.effect not in get_args(Effect):
            raise ValueError(f"effect must be read, write or dangerous, not {self.effect!r}")
        if self.attempts < 1:
            raise ValueError(f"attempts must be at least 1, not {self.attempts}")
        self._parameters: type[msgspec.Struct] | None = None
        self._rebound: Tool | None = None
        if self.function is not None:
            self.description = self.description or inspect.getdoc(self.function) or ""
            if not self.schema:
                self._parameters = _parameters_of(self.function, self.name)
                self.schema = _schema_of(self._parameters)
        if self.schema:
            _ = self._arguments  # a mistake in the declaration shows now, and not in a call

    def check(self, args: object) -> Result:
        """The form and values gates alone: `ok` with the corrected `args`, `ask` or `retry`."""
        try:
            return Result("ok", args=self._screen(args, lambda gate, verdict: None))
        except Halt as halt:
            return halt.result

    @cached_property
    def _arguments(self) -> Arguments:
        return Arguments(self.schema, self.aliases, self.ask)

    def _screen(self, raw: object, report: Reporter) -> dict[str, Any]:
        return self._arguments.check(raw, report)

    def _typed(self, args: dict[str, Any]) -> dict[str, Any]:
        """JSON values as the enums, dates and dataclasses that the signature names."""
        if self._parameters is None:
            return args
        typed = msgspec.convert(args, self._parameters, strict=False)
        return {name: getattr(typed, name) for name in args}

    def _with_schema(self, schema: Mapping[str, Any]) -> "Tool":
        """This policy over a framework's tool. A schema declared here, being stricter, stands."""
        if self.schema:
            return self
        rebound = self._rebound
        if rebound is None or rebound.schema != schema:
            rebound = self._rebound = dataclasses.replace(self, schema=schema)
        return rebound


def tool(name: str | None = None, **policy: Any) -> Callable[[Function], Tool]:
    """`@tool(effect="read", timeout=5)` makes a function a `Tool`."""
    if callable(name):
        raise TypeError("write @tool(), with its brackets")
    return lambda function: Tool(name or function.__name__, function, **policy)


def as_tool(declared: Tool | Function | str) -> Tool:
    if isinstance(declared, Tool):
        return declared
    return Tool(declared) if isinstance(declared, str) else Tool(declared.__name__, declared)


def _parameters_of(function: Function, name: str) -> type[msgspec.Struct]:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for each in inspect.signature(function).parameters.values():
        hint = hints.get(each.name, Any)
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) or _is_foreign(hint):
            raise TypeError(
                f"cannot check {each.name!r} of {name}: name each parameter and bound it with "
                "msgspec.Meta, or give the tool a `schema`"
            )
        fields.append((each.name, hint, _default(each)))
    return msgspec.defstruct("Parameters", fields, kw_only=True)


def _default(parameter: inspect.Parameter) -> Any:
    """msgspec refuses a mutable default, which a function may well have."""
    if parameter.default is parameter.empty:
        return msgspec.NODEFAULT
    if isinstance(parameter.default, list | dict | set) and parameter.default:
        return msgspec.field(default_factory=parameter.default.copy)
    return parameter.default


def _is_foreign(hint: object) -> bool:
    """msgspec would pass over another library's constraints in silence."""
    is_constraint = type(hint).__module__.startswith(("pydantic", "annotated_types"))
    return is_constraint or any(map(_is_foreign, get_args(hint)))


def _schema_of(parameters: type[msgspec.Struct]) -> dict[str, Any]:
    """An object at the top and not a reference, as model providers require."""
    whole = msgspec.json.schema(parameters)
    definitions = whole["$defs"]
    schema: dict[str, Any] = definitions.pop(whole["$ref"].rpartition("/")[2])
    del schema["title"]
    return schema | ({"$defs": definitions} if definitions else {})

"""The form and values gates: a model's arguments, held to a JSON Schema."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from trimtab.client.guard.results import Halt

Verdict = Literal["pass", "corrected", "blocked"]
Reporter = Callable[[str, Verdict], None]

QUOTED = 80  # characters of a bad value that go back to the model
MOST_COMPLAINTS = 5

_FORM_KEYWORDS = {"type", "required", "additionalProperties", "dependentRequired"}
_NAMING_KEYWORDS = ("properties", "required")
_OPENING_KEYWORDS = ("additionalProperties", "patternProperties")
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


class Arguments:
    """`aliases` maps a parameter to its other spellings, and `questions` to how to ask for it."""

    def __init__(
        self,
        schema: Mapping[str, Any],
        aliases: Mapping[str, Mapping[str, Any]],
        questions: Mapping[str, str],
    ) -> None:
        kind = validator_for(schema, default=Draft202012Validator)
        # An empty registry, so that a `$ref` in a third party's schema is never fetched.
        self._validator = kind(dict(schema), registry=Registry())
        parts = _parts(schema)
        self._names = {
            name for part in parts for key in _NAMING_KEYWORDS for name in part.get(key, ())
        }
        self._open = any(part.get(key) for part in parts for key in _OPENING_KEYWORDS)
        self._questions = questions
        self._aliases = {
            name: {_fold(alias): value for alias, value in table.items()}
            for name, table in aliases.items()
        }
        if unknown := sorted({*aliases, *questions} - self._names):
            raise ValueError(f"`aliases` or `ask` names {unknown[0]!r}, which is not a parameter")

    def check(self, raw: object, report: Reporter) -> dict[str, Any]:
        """The corrected arguments. Raises Halt with a question, or with advice for the model."""
        try:
            given = _as_object(raw)
        except (ValueError, TypeError, RecursionError) as error:
            report("form", "blocked")
            raise Halt("retry", f"The arguments must be a JSON object: {error}") from None
        args = {name: value for name, value in given.items() if self._open or name in self._names}
        corrected = {"form"} if len(args) < len(given) else set()
        for name in self._aliases.keys() & args.keys():
            if (usual := _unalias(args[name], self._aliases[name])) != args[name]:
                args[name] = usual
                corrected.add("values")
        faults = self._faults(args)
        if mended := {_gate(fault) for fault in faults if _mend(args, fault)}:
            corrected |= mended
            faults = self._faults(args)
        for gate in ("form", "values"):
            if caught := [fault for fault in faults if _gate(fault) == gate]:
                report(gate, "blocked")
                raise self._halt(args, caught)
            report(gate, "corrected" if gate in corrected else "pass")
        return args

    def _faults(self, args: dict[str, Any]) -> list[ValidationError]:
        return [leaf for fault in self._validator.iter_errors(args) for leaf in _leaves(fault)]

    def _halt(self, args: dict[str, Any], faults: list[ValidationError]) -> Halt:
        missing = [
            name
            for fault in faults
            if fault.validator == "required" and not fault.absolute_path
            for name in _keyword(fault, "required")
            if name not in args
        ]
        if missing:
            ask = (self._questions.get(name) or _question(name) for name in dict.fromkeys(missing))
            return Halt("ask", " ".join(ask), args=args)
        return Halt("retry", " ".join(map(_advice, faults[:MOST_COMPLAINTS])), args=args)


def _parts(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The schemas that describe the arguments as a whole. A recursive model's top is a `$ref`."""
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    parts = [schema]
    for part in parts:
        inner = [each for key in ("allOf", "anyOf", "oneOf") for each in part.get(key, ())]
        if "$ref" in part:
            inner.append(resolver.lookup(part["$ref"]).contents)
        parts += [each for each in inner if isinstance(each, Mapping) and each not in parts]
    return parts


def _as_object(raw: object) -> dict[str, Any]:
    """A private copy. NaN is refused here, because it passes every comparison in a schema."""
    if isinstance(raw, str | bytes):
        raw = json.loads(raw) if raw.strip() else None
    if raw is not None and not isinstance(raw, Mapping):
        raise TypeError(f"it is a {type(raw).__name__}")
    copy: dict[str, Any] = json.loads(json.dumps(dict(raw or {}), allow_nan=False))
    return copy


def _fold(text: str) -> str:
    return text.strip().casefold()


def _unalias(value: Any, table: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_unalias(item, table) for item in value]
    return table.get(_fold(value), value) if isinstance(value, str) else value


def _leaves(fault: ValidationError) -> Iterator[ValidationError]:
    """For an optional value, what is wrong with it as a value."""
    branches = [each for each in fault.context or () if each.validator_value != "null"]
    if len({each.relative_schema_path[0] for each in branches}) == 1:
        for branch in branches:
            yield from _leaves(branch)
    else:
        yield fault


def _gate(fault: ValidationError) -> str:
    return "form" if fault.validator in _FORM_KEYWORDS else "values"


def _keyword(fault: ValidationError, name: str) -> Any:
    return fault.schema.get(name) if isinstance(fault.schema, Mapping) else None


def _mend(args: dict[str, Any], fault: ValidationError) -> bool:
    """Make only the corrections that cannot change what was meant."""
    if not fault.absolute_path:
        return False
    *parents, last = fault.absolute_path
    holder: Any = args
    for key in parents:
        holder = holder[key]
    value = fault.instance
    if value is None and not parents:  # models write null for "not given"
        args.pop(str(last), None)
        return True
    if not isinstance(value, str):
        return False
    meant = []
    if fault.validator == "enum":
        meant = [each for each in _keyword(fault, "enum") if _fold(str(each)) == _fold(value)]
    elif fault.validator == "type":
        with contextlib.suppress(ValueError, RecursionError):
            parsed = _as_object({"": json.loads(value)})[""]
            meant = [parsed] if isinstance(parsed, int | float) else []
    if len(meant) == 1:
        holder[last] = meant[0]
    return len(meant) == 1


def _question(name: str) -> str:
    return f"What should the {name.replace('_', ' ')} be?"


def _advice(fault: ValidationError) -> str:
    name = ".".join(map(str, fault.absolute_path)) or "arguments"
    bad = f"{name} cannot be {fault.instance!r:.{QUOTED}}"
    if options := _keyword(fault, "enum"):
        return f"{bad}: use one of {json.dumps(options, ensure_ascii=False)}."
    if fault.validator in _BOUNDS:
        limits = ((words, _keyword(fault, key)) for key, words in _BOUNDS.items())
        span = " and ".join(f"{words} {limit}" for words, limit in limits if limit is not None)
        return f"{bad}: it must be {span}."
    return f"{bad}: it must satisfy {json.dumps({str(fault.validator): fault.validator_value})}."

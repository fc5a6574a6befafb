"""Kinds of value that the options of several subcommands take."""

import math
from typing import Any

import click
import msgspec

from trimtab.wire.commands import KnobValue
from trimtab.wire.config.base import Duration


class _Duration(click.ParamType):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return float(Duration.parse(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _Fraction(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):  # it compares false with both ends, so a range lets it through
            self.fail("it must be a number from 0 to 1", param, ctx)
        return number


def assignments(
    ctx: click.Context, param: click.Parameter, texts: list[str]
) -> dict[str, str] | None:
    """The callback of an option that is repeated, each time as NAME=VALUE."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not {param.metavar}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values")
    return pairs or None


def knob_value(text: str) -> KnobValue:
    """A number or a boolean if it reads as one, and else the text."""
    try:
        value: KnobValue = msgspec.json.decode(text, type=KnobValue)
    except msgspec.DecodeError:
        return text
    return value


DURATION = _Duration()
FRACTION = _Fraction(0, 1)

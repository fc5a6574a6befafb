"""Kinds of value that the options of several subcommands take."""

import math
from typing import Any

import click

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


DURATION = _Duration()
FRACTION = _Fraction(0, 1)

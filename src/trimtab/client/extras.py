"""Saying what to install, where `trimtab-client` is used without one of its extras."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around the imports that the extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'{error}: install "trimtab-client[{extra}]"'
        raise ModuleNotFoundError(advice, name=error.name) from None

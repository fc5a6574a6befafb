"""How the files that commands read become events."""

from trimtab.wire.config.base import Section
from trimtab.wire.config.otlp import AttributeSources


class Files(Section, frozen=True):
    attributes: AttributeSources = {}  # an event's attribute -> its column, where a file has it

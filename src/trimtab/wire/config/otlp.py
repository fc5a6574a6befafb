from trimtab.wire.config.base import Section


class Otlp(Section, frozen=True):
    pass

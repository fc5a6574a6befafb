from trimtab.wire.config.base import Section


class Otlp(Section):
    pass

from trimtab.wire.config.base import Section


class Drift(Section):
    pass

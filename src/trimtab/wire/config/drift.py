from trimtab.wire.config.base import Section


class Drift(Section, frozen=True):
    pass

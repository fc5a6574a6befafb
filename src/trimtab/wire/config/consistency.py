from trimtab.wire.config.base import Section


class Consistency(Section, frozen=True):
    pass

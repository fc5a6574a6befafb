from trimtab.wire.config.base import Section


class Rule(Section, frozen=True):
    pass

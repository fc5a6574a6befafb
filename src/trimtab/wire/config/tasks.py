from trimtab.wire.config.base import Section


class Budget(Section, frozen=True):
    pass

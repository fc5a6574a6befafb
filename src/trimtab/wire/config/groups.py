from trimtab.wire.config.base import Section


class Group(Section, frozen=True):
    pass

from trimtab.wire.config.base import Section


class ReadOnly(Section, frozen=True):
    pass

from trimtab.wire.config.base import Section


class Signals(Section, frozen=True):
    pass

from trimtab.wire.config.base import Section


class Signals(Section):
    pass

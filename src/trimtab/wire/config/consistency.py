from trimtab.wire.config.base import Section


class Consistency(Section):
    pass

from trimtab.wire.config.base import Section


class Rule(Section):
    pass

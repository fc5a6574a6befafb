from trimtab.wire.config.base import Section


class Budget(Section):
    pass

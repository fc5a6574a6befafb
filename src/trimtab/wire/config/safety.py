from trimtab.wire.config.base import Section


class ReadOnly(Section):
    pass

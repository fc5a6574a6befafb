from trimtab.wire.config.base import Section


class Feedback(Section):
    pass

from trimtab.wire.config.base import Section


class Feedback(Section, frozen=True):
    pass

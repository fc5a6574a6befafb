from msgspec import Struct


class FeedbackReport(Struct):
    pass

from msgspec import Struct


class DriftReport(Struct):
    pass

from msgspec import Struct


class SafetyReport(Struct):
    pass

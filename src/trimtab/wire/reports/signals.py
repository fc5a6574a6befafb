from msgspec import Struct


class SignalsReport(Struct):
    pass

from msgspec import Struct


class ConsistencyReport(Struct):
    pass

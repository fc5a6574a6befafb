from msgspec import Struct


class GroupReport(Struct):
    pass

from msgspec import Struct


class TasksReport(Struct):
    pass

"""Whose turns are kept from baselines, pages and the controller, as a rollout has declared."""

from msgspec import Struct

OTHERS = ""  # in place of a value of `by`: every turn whose value is not decided apart


class Apart(Struct, array_like=True):
    """The turns that give one name as their `arm`."""

    is_running: bool  # so a call may be one of theirs
    by: str | None = None
    promoted: dict[str, bool] = {}  # by value; those turns are now the usual ones

    def is_promoted(self, attributes: dict[str, str] | None) -> bool:
        value = attributes.get(self.by, OTHERS) if self.by and attributes else OTHERS
        return self.promoted.get(value if value in self.promoted else OTHERS, False)

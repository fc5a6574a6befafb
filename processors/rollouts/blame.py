"""Which side the failures fall on. It decides within a few conversations, where a mean cannot.

If both settings fail alike, a failed conversation is the candidate's with a chance equal to its
share, whatever the trend and however long conversations are. Bets against that are fair, so
their winnings pass N with a chance of under 1 / N, however often they are counted.
"""

import math

from msgspec import Struct, field

from trimtab.processors.store.packed import Doubles

RISKS = (2.0, 6.0, 40.0)  # times as likely to fail; one bet is placed on each, for each side
# The usual setting is asked about only while a page is open, when delay costs more than a mistake.
CANDIDATE_ODDS, USUAL_ODDS = 100.0, 20.0
REMEMBERED = 256  # conversations that failed of late, so that each counts once


def _stakes() -> list[float]:
    return [0.0] * len(RISKS)


class Blame(Struct, array_like=True):
    on_candidate: list[float] = field(default_factory=_stakes)  # logs of the winnings
    on_usual: list[float] = field(default_factory=_stakes)
    counted: Doubles = field(default_factory=Doubles)

    def add(self, conversation: float, is_candidate: bool, share: float) -> None:
        if conversation in self.counted:
            return
        self.counted.append(conversation)
        del self.counted[:-REMEMBERED]
        _settle(self.on_candidate, is_candidate, share)
        _settle(self.on_usual, not is_candidate, 1 - share)

    @property
    def candidate_fails_more(self) -> bool:
        return _has_won(self.on_candidate, CANDIDATE_ODDS)

    @property
    def usual_fails_more(self) -> bool:
        return _has_won(self.on_usual, USUAL_ODDS)


def _settle(bets: list[float], hit: bool, share: float) -> None:
    for place, risk in enumerate(RISKS):
        bets[place] += math.log((risk if hit else 1.0) / (share * risk + 1 - share))


def _has_won(bets: list[float], odds: float) -> bool:
    line = math.log(odds * len(bets))
    return sum(math.exp(min(bet - line, 0.0)) for bet in bets) >= 1

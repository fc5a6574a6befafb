"""Each member's record: against true answers where they arrive, and its peers otherwise."""

from collections.abc import Mapping
from math import log

from msgspec import Struct, field

from trimtab.core.fusion import CONFIDENCE_EDGES, Ballot, Tally, band_of

BANDS = len(CONFIDENCE_EDGES) + 1
MEMORY = 300.0  # answers in a record, at which it fades
FADE = 0.8
TRUTH_FADE = 0.98  # at each fade of the peers' record: true answers halve in 2,000 rounds
PRIOR_ACCURACY, PRIOR_ANSWERS = 0.7, 6.0  # a newcomer is taken to be better than a coin
PEERS_WORTH = 4.0  # true answers that the whole record of agreement is worth
BAND_PRIOR = 20.0  # answers at the member's overall rate that each band starts with
TRUTHS_TO_CALIBRATE = 5.0


class Record(Struct, gc=False, array_like=True):
    n: float = 0.0
    right: float = 0.0
    band_n: list[float] = field(default_factory=lambda: [0.0] * BANDS)
    band_right: list[float] = field(default_factory=lambda: [0.0] * BANDS)

    def add(self, right: float, confidence: float | None) -> None:
        self.n += 1
        self.right += right
        if confidence is not None:
            band = band_of(confidence)
            self.band_n[band] += 1
            self.band_right[band] += right

    def fade(self, kept: float) -> None:
        self.n *= kept
        self.right *= kept
        self.band_n = [n * kept for n in self.band_n]
        self.band_right = [right * kept for right in self.band_right]

    def rate(self, prior: float, worth: float) -> float:
        return (self.right + prior * worth) / (self.n + worth)


class Skill(Struct, gc=False, array_like=True):
    truth: Record = field(default_factory=Record)
    peers: Record = field(default_factory=Record)

    @property
    def accuracy(self) -> float:
        return self.truth.rate(self.peers.rate(PRIOR_ACCURACY, PRIOR_ANSWERS), PEERS_WORTH)

    def calibration(self) -> list[float] | None:
        """What a confidence in each band adds to its log-odds; None if it states none."""
        record = self.truth if self.truth.n >= TRUTHS_TO_CALIBRATE else self.peers
        if not any(record.band_n):
            return None
        overall = record.rate(PRIOR_ACCURACY, PRIOR_ANSWERS)
        usual = log_odds(overall)
        return [
            log_odds((right + BAND_PRIOR * overall) / (n + BAND_PRIOR)) - usual
            for n, right in zip(record.band_n, record.band_right, strict=True)
        ]


class Skills(Struct):
    members: dict[str, Skill] = {}
    # Of the pairs of wrong answers in one round, how many were the same answer.
    wrong_pairs: float = 0.0
    same_pairs: float = 0.0

    @property
    def coincidence(self) -> float:
        """How often two wrong members agree: 1 on a yes-or-no question, near 0 on an open one."""
        return (self.same_pairs + 1) / (self.wrong_pairs + 2)

    def learn_from_peers(self, votes: Mapping[str, Ballot], tally: Tally) -> None:
        """Grade each member by what the others would have decided, so none vouches for itself."""
        support, weights = tally.support, tally.weights
        first, second = [*sorted(support.values(), reverse=True), -1.0][:2]
        for key, camp in tally.camps.items():
            rival = second if support[key] == first else first
            for member in camp:
                lead = support[key] - weights[member] - rival if len(camp) > 1 else -1.0
                skill = self.members[member]
                skill.peers.add(1.0 if lead > 1e-9 else 0.5 * (lead > -1e-9), votes[member][1])
                if skill.peers.n >= MEMORY:
                    skill.peers.fade(FADE)
                    skill.truth.fade(TRUTH_FADE)
        if len(support) > 1:
            self._count_wrong_pairs(tally.camps, tally.winner)

    def learn_from_truth(
        self, votes: Mapping[str, Ballot], camps: dict[str, list[str]], truth: str
    ) -> None:
        for key, camp in camps.items():
            for member in camp:
                if skill := self.members.get(member):
                    skill.truth.add(key == truth, votes[member][1])
                    if skill.truth.n >= MEMORY:
                        skill.truth.fade(FADE)
        self._count_wrong_pairs(camps, truth)

    def _count_wrong_pairs(self, camps: dict[str, list[str]], right: str | None) -> None:
        wrong = 0
        for key, camp in camps.items():
            if key != right:
                wrong += len(camp)
                self.same_pairs += len(camp) * (len(camp) - 1) / 2
        self.wrong_pairs += wrong * (wrong - 1) / 2
        if self.wrong_pairs > 10 * MEMORY:
            self.wrong_pairs *= FADE
            self.same_pairs *= FADE


def log_odds(p: float) -> float:
    return log(p / (1 - p))

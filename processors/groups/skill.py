"""Each member's record: against true answers where they arrive, and its peers otherwise."""

from math import log

from msgspec import Struct, field

from trimtab.core.fusion import CONFIDENCE_EDGES, band_of

BANDS = len(CONFIDENCE_EDGES) + 1
NO_BAND = BANDS  # of an answer that states no confidence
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

    def add(self, right: float, band: int, count: int = 1) -> None:
        self.n += count
        self.right += right * count
        if band != NO_BAND:
            self.band_n[band] += count
            self.band_right[band] += right * count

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

    def add_peers(self, backed: float, band: int, count: int) -> None:
        self.peers.add(backed, band, count)
        if self.peers.n >= MEMORY:
            self.peers.fade(FADE)
            self.truth.fade(TRUTH_FADE)

    def add_truth(self, right: bool, confidence: float | None) -> None:
        self.truth.add(right, NO_BAND if confidence is None else band_of(confidence))
        if self.truth.n >= MEMORY:
            self.truth.fade(FADE)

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


class Mistakes(Struct, gc=False, array_like=True):
    """Of the pairs of wrong answers in one round, how many were the same answer."""

    pairs: float = 0.0
    same: float = 0.0

    @property
    def coincidence(self) -> float:
        """1 on a yes-or-no question, and near 0 on an open one."""
        return (self.same + 1) / (self.pairs + 2)

    def add(self, camps: dict[str, list[str]], right: str | None) -> None:
        wrong = 0
        for key, camp in camps.items():
            if key != right:
                wrong += len(camp)
                self.same += len(camp) * (len(camp) - 1) / 2
        self.pairs += wrong * (wrong - 1) / 2
        if self.pairs > 10 * MEMORY:
            self.pairs *= FADE
            self.same *= FADE


def log_odds(p: float) -> float:
    return log(p / (1 - p))

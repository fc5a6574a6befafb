"""How outputs compare with their reference."""

from msgspec import Struct


class SlotReport(Struct):
    kl: float  # nats
    share: float  # of the KL of all slots
    distribution: dict[str, float]
    reference: dict[str, float]


class ConsistencyReport(Struct):
    """Over the last few hundred outputs. `kl` and `slots` need a reference in the config."""

    outputs: int  # lifetime
    resamples: int  # lifetime
    resample_rate: float | None  # the share of outputs that were drawn again
    kl: float | None = None
    kl_threshold: float | None = None
    slots: dict[str, SlotReport] = {}

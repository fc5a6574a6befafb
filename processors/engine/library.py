"""The engine, for use inside another program."""

from collections.abc import Mapping
from typing import Any

from trimtab.processors.engine.partition import Partition
from trimtab.wire.config.loader import ConfigSource, load_config
from trimtab.wire.outputs import Output, Reject
from trimtab.wire.records import BadEvent, encode_event
from trimtab.wire.reports import Report


class Engine:
    """Events in, outputs out: no I/O and no clock. The latest event's time is the present.

    `config` is a path, a mapping or None. A bad one raises ValueError.
    """

    def __init__(self, config: ConfigSource = None) -> None:
        self._partition = Partition(load_config(config), doubt_leaps=True)

    def feed(self, event: Mapping[str, Any]) -> list[Output]:
        """The actions, alerts and decisions that `event` leads to; a reject if it is bad."""
        partition = self._partition
        try:
            record = encode_event(event)
        except BadEvent as error:
            return [Reject(agent="", ts=partition.clock.now, reason=str(error), input="")]
        partition.apply(record, None, partition.state.offset + 1)
        outputs = partition.outputs.copy()
        partition.outputs.clear()
        return outputs

    def reports(self) -> list[Report]:
        """Every agent now, by name."""
        return [self._partition.report(name) for name in sorted(self._partition.agents)]

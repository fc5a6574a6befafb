"""The one monitor, for any signal in [0, 1]: has it left its own baseline?

    monitor = Monitor(watch="rise")         # a field of the processor's state
    if monitor.observe(ts, value):          # true when the verdict has changed
        if monitor.incident:
            raise_alert(monitor.incident.kind, evidence(monitor))

`history` keeps the values, `baseline` learns from them what is normal, `monitor` runs a bank of
CUSUMs against that, and `incident` follows a departure until it is over.
"""

from trimtab.processors.monitor.evidence import evidence, summarise
from trimtab.processors.monitor.examples import Examples
from trimtab.processors.monitor.incident import Incident
from trimtab.processors.monitor.monitor import Monitor

__all__ = ["Examples", "Incident", "Monitor", "evidence", "summarise"]

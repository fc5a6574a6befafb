"""Writes docs/runbook.md from the catalogue: `make runbook`."""

from textwrap import fill

from trimtab.alerts.catalogue import CATALOGUE

_OPENING = """\
# Runbook

This page says what each alert means and what to do about it. The service shows it at `/runbook`,
and `make runbook` writes it from `alerts/catalogue.py`. [Config](config.md#alerts) can change an
alert's severity or disable it.

To silence an alert while you work on it, follow the Silence link in its notification, or run this.
Trimtab goes on watching.

```sh
amtool silence add alertname=ScoreDrift agent=support --duration=2h --comment="known" \\
  --alertmanager.url=http://127.0.0.1:9093
```"""
_DEFAULTS = {"page": "A page.", "ticket": "A ticket.", "none": "No severity."}


def markdown() -> str:
    blocks = [_OPENING]
    for name, entry in CATALOGUE.items():
        steps = (
            fill(f"{number}. {step}", 100, subsequent_indent="   ", break_on_hyphens=False)
            for number, step in enumerate(entry.steps, 1)
        )
        meaning = fill(f"{_DEFAULTS[entry.severity]} {entry.meaning}", 100)
        blocks += [f"## {name}", meaning, "\n".join(steps)]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(markdown())

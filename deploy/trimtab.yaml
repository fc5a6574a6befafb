# Every agent that sends events is watched. Name one under `agents` to give it a floor or knobs:
# see docs/config.md. Restart the service after a change; it keeps what it has learnt.
defaults:
  window: 5m
  baseline: 30d

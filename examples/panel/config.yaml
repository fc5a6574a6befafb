agents:
  review-panel:
    group:
      members: [expert, steady, hasty, sloppy, lost]
      fusion: log_odds

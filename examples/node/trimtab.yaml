agents:
  node-support:
    control:
      setpoint: 0.85
      start: 0
      knobs:
        examples: {from: 1, to: 10}

agents:
  parcels:
    rollout: {name: shorter, knobs: {prompt: short}}

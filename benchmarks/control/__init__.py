"""The control laws against their peers, on simulated agents."""

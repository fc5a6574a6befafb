"""Scores against their baselines, and whether the judge, the agent or the mix moved them."""

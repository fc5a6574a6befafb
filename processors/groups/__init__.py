"""Voting groups.

`rounds` collects votes and `core.fusion` decides. `voters`, `skill` and `alpha` learn whom to
trust, and `weights` turns that into the next rule. `divergence` watches how much members disagree.
"""

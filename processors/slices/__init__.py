"""Where a change is, and the signals that need no judge.

An event only appends a row to a `batch`. Every few minutes the batch is tallied by cell: the
whole, each main value of each dimension, and pairs of the largest (`directory`). The `table` keeps
those tallies beside each cell's baseline, `scan` looks in it for a cell that has left both its
baseline and the rest, and an `incident` follows that cell until it is back.
"""

"""Fits a loop's response from a log, and chooses its settings in simulation."""

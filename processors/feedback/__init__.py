"""Faults that make an agent seem to get worse when its model has not changed.

There are four watch points: capture and injection (`context`), `evaluation`, and `memory`.
"""

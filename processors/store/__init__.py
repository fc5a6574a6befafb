"""Bounded containers for what processors remember."""

"""Follows each trace across processes, and stops those that run away."""

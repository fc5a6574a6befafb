"""Simulated agents, run through the real client and service."""

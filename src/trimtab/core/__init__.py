"""Arithmetic that the client and the engine share. Standard library only."""

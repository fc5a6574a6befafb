"""Guarded rollouts against a fixed canary with a daily t-test."""

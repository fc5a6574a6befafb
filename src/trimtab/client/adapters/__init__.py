"""Knobs and the guard inside agent frameworks, and events from OpenTelemetry's spans."""

"""Knobs, events and the guard inside SDKs and frameworks, and events from OpenTelemetry spans."""

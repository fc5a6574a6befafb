"""OpenTelemetry's spans and log records as events. Only `protobuf` loads protobuf."""

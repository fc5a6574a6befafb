"""What moves events: the Faust worker, the embedded runtime, HTTP and OTLP."""

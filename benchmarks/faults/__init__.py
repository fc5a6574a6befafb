"""Live traffic through workers on a real Kafka, under faults; then a verdict on what came out."""

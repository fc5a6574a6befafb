"""The embedded service under faults and under load."""

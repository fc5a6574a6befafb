"""What runs processors: from a log's records to an agent's outputs, and its stored state."""

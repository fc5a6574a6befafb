"""What a processor is, and all that it may touch."""

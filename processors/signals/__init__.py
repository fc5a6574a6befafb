"""The signals that are watched beside scores."""

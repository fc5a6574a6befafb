"""The embedded runtime: the engine, one SQLite file, and nothing else to run."""

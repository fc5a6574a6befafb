"""The config: its sections, and the loader that reads them from YAML."""

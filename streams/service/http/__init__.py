"""The HTTP routes, which are the same in both runtimes."""

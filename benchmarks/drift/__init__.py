"""The drift monitor beside the usual detectors."""

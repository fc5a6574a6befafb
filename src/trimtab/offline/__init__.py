"""Work on files: replay, compare, tune, calibrate, and the demo."""

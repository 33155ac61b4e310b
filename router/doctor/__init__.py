"""Checks of the CLIs, lanes and guards, for `doctor` and `lanes`."""

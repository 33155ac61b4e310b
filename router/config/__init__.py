"""Reads the config files into one validated `Config`, which knows where each value was set."""

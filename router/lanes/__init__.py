"""Lanes: routing a model to a CLI, and a package for each CLI with all that is specific to it."""

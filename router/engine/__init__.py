"""Runs a graph of tasks in parallel checkouts, and merges those that pass the tests."""

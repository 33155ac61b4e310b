"""One run of one agent: preflight, the supervised process, and its receipt."""

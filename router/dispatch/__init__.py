"""One run: preflight, the supervised process, and its receipt."""

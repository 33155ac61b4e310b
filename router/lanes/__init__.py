"""Which CLI runs a model, and all that is particular to each CLI."""

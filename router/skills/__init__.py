"""Skills that teach an agent's CLI to call modelbind."""

"""Guards: rules that allow or deny an agent's tool calls, the same on every lane."""

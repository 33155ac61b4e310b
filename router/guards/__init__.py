"""Rules that judge an agent's tool calls, the same on every lane."""

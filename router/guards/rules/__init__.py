"""The guards' rules. Each takes `(call, actions, policy)`, and returns why to deny, or None."""

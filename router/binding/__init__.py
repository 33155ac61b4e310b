"""Which model an agent is bound to, and why."""

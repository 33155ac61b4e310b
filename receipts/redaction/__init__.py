"""Makes text safe to store and print: no secrets, no control sequences."""

"""One module a guard. Each has `check(call, steps, policy)`, which gives a reason to deny."""

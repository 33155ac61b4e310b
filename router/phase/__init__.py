"""A GSD phase: its plans, their order, worktrees and the scheduler."""

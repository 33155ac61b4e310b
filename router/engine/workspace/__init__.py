"""The git side of the engine: branches, worktrees, commits and merges."""

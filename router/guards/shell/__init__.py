"""What a shell command would do, read from its syntax tree. Nothing here runs it."""

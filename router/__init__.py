"""Resolve which model a coding agent uses, run it there, and keep a receipt."""

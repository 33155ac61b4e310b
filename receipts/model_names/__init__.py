"""Compares model names. The answer is `same`, `different` or `unknown`."""

from receipts.model_names.rules import Match, compare, equivalents_of, same_model
from receipts.model_names.spelling import ALIAS_LINES, CLAUDE_LINES, canonical

__all__ = [
    "ALIAS_LINES",
    "CLAUDE_LINES",
    "Match",
    "canonical",
    "compare",
    "equivalents_of",
    "same_model",
]

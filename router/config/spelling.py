"""What a misspelt word probably meant."""

import re
from collections.abc import Iterable
from functools import lru_cache


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    squashed = {_squash(name): name for name in known}
    matches = get_close_matches(_squash(word[:200]), squashed, n=1, cutoff=cutoff)
    return squashed[matches[0]] if matches else None


def near_miss(word: str, known: Iterable[str], cutoff: float = 0.82) -> str | None:
    """A match close enough to refuse a key for: `modles` is `models`, but `mode` is not."""
    return closest(word, known, cutoff)


def suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    likely = closest(word, names)
    return f"did you mean {likely!r}?" if likely else f"use one of: {', '.join(names)}"


@lru_cache(maxsize=1024)
def _squash(word: str) -> str:
    return re.sub(r"^gsd[-_:]|[-_\s]", "", word.lower())

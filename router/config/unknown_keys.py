"""Tells GSD's other keys from misspelt or misplaced ones, and suggests what was meant."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from router.config.files import Key
from router.config.key_types import fields_at
from router.config.settings import PROJECTS

# Every key in these tables picks a model, so a looser likeness is still a typo.
_MODEL_TABLES = ("models", "model_profile_overrides", "dynamic_routing", "model_policy", "effort")

_OFTEN_MISPLACED = {
    key[-1]: key
    for key in (
        ("workflow", "agent_execution_driver"),
        ("model_profile",),
        ("model_overrides",),
        ("model_profile_overrides",),
        ("model_policy",),
        ("resolve_model_ids",),
        ("dynamic_routing",),
        ("runtime",),
        ("default_lane",),
    )
}


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name most like `word`, if any is alike enough."""
    from difflib import get_close_matches  # a correct config never needs it

    names = {_comparable(name): name for name in known}
    matches = get_close_matches(_comparable(word[:200]), names, n=1, cutoff=cutoff)
    return names[matches[0]] if matches else None


def near_miss(word: str, known: Iterable[str], cutoff: float = 0.82) -> str | None:
    """A match close enough to refuse a key for: `modles` is `models`, but `mode` is not."""
    return closest(word, known, cutoff)


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: the likely spelling, or else all the choices."""
    names = list(known)
    likely = closest(word, names)
    return f"did you mean {likely!r}?" if likely else f"use one of: {', '.join(names)}"


def _comparable(word: str) -> str:
    return re.sub(r"^gsd[-_:]|[-_\s]", "", word.lower())


def is_unread(key: Key) -> bool:
    """Whether this is a comment, or a key that GSD knows and modelbind has no use for."""
    return key[-1].startswith(("_", "$", "//")) or ".".join(key) in unread_gsd_keys()


def guess_key(key: Key) -> tuple[Key | None, str]:
    """The key that was probably meant, if there is one, and the fix."""
    table, name = key[:-1], key[-1][:200]
    fields = fields_at(table)
    head, dot, _ = name.partition(".")
    if dot and head in fields:  # GSD's manual writes `a.b` for a key that must be nested
        meant = (*table, *name.split("."))
        return meant, f"nest it: put {meant[-1]!r} inside the table {'.'.join(meant[:-1])!r}"
    if key == ("model",):
        return ("models",), "say whose it is, as in model_overrides.executor"
    match = closest if table and table[0] in _MODEL_TABLES else near_miss
    if likely := match(name, fields):
        return (*table, likely), f"did you mean {likely!r}?"
    if not table and near_miss(name, [PROJECTS]):
        return None, f'write [{PROJECTS}."/path/to/project"], in your own config'
    if len(table) < 2 and (likely := near_miss(name, _OFTEN_MISPLACED)):
        meant = _OFTEN_MISPLACED[likely]
        place = f"inside the table {meant[0]!r}" if meant[1:] else "at the top, before any table"
        return meant, f"put {likely!r} {place}"
    fixes = belongs_at_top(key), suggest(name, fields)
    return None, "; or ".join(filter(None, fixes))


def belongs_at_top(key: Key) -> str | None:
    """The fix for a line that was added to the end of a file, and so fell into its last table."""
    is_top = len(key) > 1 and key[-1] in fields_at(())
    return f"put {key[-1]!r} at the top, before any table" if is_top else None


@cache
def unread_gsd_keys() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("unread-gsd-keys.txt").read_text().split())

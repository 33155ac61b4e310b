"""The patterns of `allowed_models`: a model's name, or a glob with `*` and `?`."""

from fnmatch import fnmatchcase

from receipts.model_names import ALIAS_LINES, canonical


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def lines_of(alias: str) -> list[str]:
    """A glob for each product line to which an alias may move. Any other name has none."""
    return [f"claude-{line}-*" for line in ALIAS_LINES.get(canonical(alias), ())]


def glob_matches(glob: str, name: str) -> bool:
    """Dots count as dashes, and `[1m]` is part of a name. `name` may be a narrower glob."""
    glob = glob.replace(".", "-").replace("[", "[[]").replace("?", "[!*]")
    return fnmatchcase(name.replace(".", "-"), glob)

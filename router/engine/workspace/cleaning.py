"""Remove from the merge clone what earlier trees left, so that it cannot make a later one pass."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from router.engine.workspace.clone import Clone
from router.engine.workspace.leftovers import CACHE_TAG


def untracked(clone: Clone) -> set[Path]:
    """Its files and whole folders that git does not hold, ignored or not."""
    listing = ("ls-files", "-z", "--others", "--directory")
    return {part.root / it for part in clone.with_nested for it in part.tree.top().fields(*listing)}


def remove_all_but(clone: Clone, kept: Iterable[Path]) -> None:
    """Marked caches stay too, since their tools know when they are out of date."""
    kept = set(kept)
    holders = {folder for path in kept for folder in path.parents}
    nested = {part.root for part in clone.with_nested}
    paths = list(untracked(clone))
    for path in paths:  # it grows
        if path in nested or not kept.isdisjoint((path, *path.parents)):
            continue
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif path in holders or any(path in root.parents for root in nested):
            paths += path.iterdir()
        elif (path / "pyvenv.cfg").exists() or not (path / CACHE_TAG).exists():
            shutil.rmtree(path, ignore_errors=True)

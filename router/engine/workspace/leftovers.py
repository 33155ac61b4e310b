"""Rule 6: find the files in a clone that are not merged, and keep those that cannot be remade."""

import filecmp
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from receipts.reports.phrases import listed
from router.system.git import Tree

# By https://bford.info/cachedir/, a tool marks with this file a folder that it can fill again.
CACHE_TAG = "CACHEDIR.TAG"
_MOST_NAMED = 20


def uncommitted_since(trees: list[Tree], moment: float, inodes: Collection[int]) -> set[str]:
    """The files written after `moment`, or with these inodes, that no commit holds as they are.

    `trees` are a clone and the repositories nested in it. Paths are relative to the first's root.
    """
    root = trees[0].root
    trees = [inner for tree in trees for inner in _with_submodules(tree.top())]
    files, inodes = _files_in(root, {str(tree.root / ".git") for tree in trees}), set(inodes)
    # Not the time of modification, which an archive sets back.
    found = {path for path, stat in files if stat.st_ctime > moment or stat.st_ino in inodes}
    for tree in trees if found else ():
        # Any other tag marks a file whose changes `git status` has been told not to see.
        held = {entry[2:] for entry in tree.fields("ls-files", "-z", "-v") if entry[0] == "H"}
        prefix = "" if tree.root == root else f"{tree.root.relative_to(root).as_posix()}/"
        found -= {prefix + path for path in held - tree.dirty("no").keys()}
    return found


def is_cached(root: Path, path: str) -> bool:
    """Whether the file is Python's bytecode, or lies in a folder that is marked as a cache."""
    file = Path(path)
    if file.suffix == ".pyc" and file.parent.name == "__pycache__":
        return True
    return any((root / folder / CACHE_TAG).is_file() for folder in file.parents[:-1])


def is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def move(root: Path, paths: Iterable[str], folder: Path) -> list[str]:
    """Move files into `folder`. Returns a note on all that is there, an earlier run's part too."""
    for path in paths:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # they may be secrets
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).rename(folder / path)
    if not folder.is_dir():
        return []
    names = _grouped([path for path, _ in _files_in(folder)])
    return [f"left outside its commits: {names}; kept in {folder}"]


def _with_submodules(tree: Tree) -> Iterator[Tree]:
    yield tree
    for path in tree.submodules():
        yield from _with_submodules(tree.submodule(path))


def _files_in(root: Path, skipped: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    folders, start = [str(root)], len(f"{root}/")
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in (entry for entry in entries if entry.path not in skipped):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path[start:], entry.stat(follow_symlinks=False)


def _grouped(paths: list[str]) -> str:
    """The files by name. Where they are many, the fullest folders stand for those in them."""
    names = set(paths)
    for top, count in Counter(path.partition("/")[0] for path in paths).most_common():
        if len(names) > _MOST_NAMED and count > 1:
            inside = [name for name in names if name.startswith(f"{top}/")]
            names = names.difference(inside) | {f"{os.path.commonpath(inside)}/ ({count} files)"}
    return listed(names, _MOST_NAMED)

"""Carry the planning files that git does not hold into a worktree, and the agent's back out."""

import hashlib
import os
from pathlib import Path

from router.config.project import PLANNING
from router.phase.repo import Tree
from router.phase.worktrees import copy

Digests = dict[str, str]


def uncommitted(tree: Tree) -> set[str]:
    """Planning files that are ignored, untracked or modified."""
    present = {
        os.path.relpath(Path(folder, name), tree.project)
        for folder, _, names in os.walk(tree.project / PLANNING)
        for name in names
        if ".git" not in Path(folder).relative_to(tree.project).parts
    }
    committed = set(tree.fields("ls-files", "-z", "--", PLANNING))
    if present & committed:
        flags = ("--name-only", "-z", "--relative", "--no-renames")
        committed -= set(tree.fields("diff", *flags, "HEAD", "--", PLANNING))
    return present - committed


def lend(main: Tree, tree: Tree, lent: Digests) -> Digests:
    """Copy them in, but over none that the agent has changed. Returns all that is now on loan."""
    lent = dict(lent)
    for path in uncommitted(main):
        source, target = main.project / path, tree.project / path
        if path not in lent or fingerprint(target) in (lent[path], ""):
            copy(source, target)
            lent[path] = fingerprint(target)
    return lent


def edited(tree: Tree, lent: Digests) -> list[str]:
    """The uncommitted planning files that the agent wrote."""
    paths = uncommitted(tree)
    return sorted(path for path in paths if fingerprint(tree.project / path) != lent.get(path))


def give_back(tree: Tree, main: Tree, paths: list[str], lent: Digests, plan: str) -> list[str]:
    """Copy to the user's checkout. Where its own copy has changed too, both are kept."""
    theirs = uncommitted(main) if paths else set()
    notes = []
    for path in paths:
        source, target = tree.project / path, main.project / path
        if path in theirs and fingerprint(target) not in (lent.get(path), fingerprint(source)):
            target = target.with_name(f"{target.name}.from-{plan}")
            notes.append(f"{path} changed meanwhile, so the agent's version is {target.name}")
        draft = target.with_name(f".{target.name}.tmp")
        copy(source, draft)
        draft.replace(target)
    return notes


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

"""Carry the planning files that git does not hold into a worktree, and the agent's back out."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from router.config.locations import PLANNING
from router.engine.workspace.repository import Repo, Tree
from router.engine.workspace.worktree_files import copy

Digests = dict[str, str]


def files_in(project: Path) -> set[str]:
    return {
        os.path.relpath(Path(folder, name), project)
        for folder, _, names in os.walk(project / PLANNING)
        for name in names
        if ".git" not in Path(folder).relative_to(project).parts
    }


def uncommitted(tree: Tree) -> set[str]:
    """Planning files that are ignored, untracked or modified."""
    present = files_in(tree.project)
    committed = set(tree.fields("ls-files", "-z", "--", PLANNING))
    if present & committed:
        flags = ("--name-only", "-z", "--relative", "--no-renames")
        committed -= set(tree.fields("diff", *flags, "HEAD", "--", PLANNING))
    return present - committed


def lend(main: Tree, tree: Tree, lent: Digests, waiting: Iterable[Path]) -> Digests:
    """Copy them in, but over none that the agent has changed. Returns all that is now on loan.

    `waiting` names the folders of summaries that are merged, but not yet delivered.
    """
    lent = dict(lent)
    sources = {path: folder for folder in waiting for path in files_in(folder)}
    for path, folder in (sources | dict.fromkeys(uncommitted(main), main.project)).items():
        source, target = folder / path, tree.project / path
        if path not in lent or fingerprint(target) in (lent[path], ""):
            copy(source, target)
            lent[path] = fingerprint(target)
    return lent


def edited(tree: Tree, lent: Digests) -> list[str]:
    """The uncommitted planning files that the agent wrote."""
    paths = uncommitted(tree)
    return sorted(path for path in paths if fingerprint(tree.project / path) != lent.get(path))


def give_back(folder: Path, main: Tree, paths: list[str], lent: Digests, plan: str) -> list[str]:
    """Copy to the user's checkout. Where its own copy has changed too, both are kept."""
    theirs = uncommitted(main) if paths else set()
    notes = []
    for path in paths:
        source, target = folder / path, main.project / path
        if path in theirs and fingerprint(target) not in (lent.get(path), fingerprint(source)):
            target = target.with_name(f"{target.name}.from-{plan}")
            notes.append(f"{path} changed meanwhile, so the agent's version is {target.name}")
        put(target, source.read_bytes())
    return notes


def waiting_room(repo: Repo) -> Path:
    """Holds a folder for each merge commit, with the summary that git does not carry.

    In the checkout a summary says that the work is there, so it must not arrive first.
    """
    return repo.notes / "summaries"


def release(repo: Repo, branch: str) -> None:
    """Give the user the summaries of the work that `branch` now holds."""
    for folder in sorted(waiting_room(repo).glob("*")):
        if repo.main.contains(branch, folder.name):
            paths = sorted(files_in(folder))
            give_back(folder, repo.main, paths, {}, folder.name[:10])
            shutil.rmtree(folder)


def put(target: Path, content: bytes) -> None:
    """Readers see the old file or the new one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

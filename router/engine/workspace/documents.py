"""Copy a source's uncommitted documents into a clone, and the agent's changes back out."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from receipts.storage.store import write_atomically
from router.engine.workspace.repository import Repo
from router.system.files import copy, file_hash
from router.system.git import Tree

Hashes = Mapping[str, str]
"""Of files, by their paths."""


def uncommitted(repo: Repo, tree: Tree) -> set[str]:
    """The documents in `tree` that are ignored, untracked or modified."""
    folder, present = repo.documents.folder, _documents_in(repo, tree.project)
    if not (folder and present):
        return set()
    committed = set(tree.fields("ls-files", "-z", "--", folder))
    if present & committed:
        flags = ("--name-only", "-z", "--relative", "--no-renames")
        committed -= set(tree.fields("diff", *flags, "HEAD", "--", folder))
    return present - committed


def edited(repo: Repo, tree: Tree, before: Hashes) -> list[str]:
    """The uncommitted documents that the agent wrote."""
    paths = uncommitted(repo, tree)
    return sorted(path for path in paths if file_hash(tree.project / path) != before.get(path))


def copy_in(repo: Repo, tree: Tree, copied: Hashes, held: Iterable[Path]) -> dict[str, str]:
    """Copy the user's documents, but over none that the agent has changed. Returns all copies.

    `copied` is what an earlier call returned. `held` names folders of held-back summaries.
    """
    copied = dict(copied)
    sources = {path: folder for folder in held for path in _documents_in(repo, folder)}
    sources |= dict.fromkeys(uncommitted(repo, repo.checkout), repo.checkout.project)
    for path, folder in sources.items():
        target = tree.project / path
        if path not in copied or file_hash(target) in (copied[path], ""):
            copy(folder / path, target)
            copied[path] = file_hash(target)
    return copied


def copy_out(repo: Repo, folder: Path, paths: list[str], before: Hashes, label: str) -> list[str]:
    """Copy documents to the user's checkout, and return notes.

    Where the user's file has changed too, both are kept, and the copy's name ends with `label`.
    """
    theirs = uncommitted(repo, repo.checkout) if paths else set()
    notes = []
    for path in paths:
        source, target = folder / path, repo.checkout.project / path
        if path in theirs and file_hash(target) not in (before.get(path), file_hash(source)):
            target = target.with_name(f"{target.name}.from-{label}")
            notes.append(f"{path} changed meanwhile, so the agent's version is {target.name}")
        write_atomically(target, source.read_bytes())
    return notes


def held_summaries(repo: Repo) -> Path:
    """Where uncommitted summaries wait for their work, in a folder for each merge commit.

    In the user's checkout a summary says that the work is there, so it must not arrive first.
    """
    return repo.state / "summaries"


def release_summaries(repo: Repo, branch: str) -> None:
    """Give the user the summaries of the work that `branch` now holds."""
    for folder in sorted(held_summaries(repo).glob("*")):
        if repo.checkout.contains(branch, folder.name):
            copy_out(repo, folder, sorted(_documents_in(repo, folder)), {}, folder.name[:10])
            shutil.rmtree(folder)


def _documents_in(repo: Repo, project: Path) -> set[str]:
    if repo.documents.folder is None:
        return set()
    return {
        os.path.relpath(Path(folder, name), project)
        for folder, _, names in os.walk(project / repo.documents.folder)
        for name in names
        if ".git" not in Path(folder).relative_to(project).parts
    }

"""Copy a source's uncommitted documents into a clone, and the agent's changes back out."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from receipts.storage.store import write_atomically
from router.engine.workspace.line_merge import merge_lines
from router.engine.workspace.repository import Repo
from router.system.files import copy, file_hash, real, short_hash
from router.system.git import Tree

Hashes = Mapping[str, str]
"""Of files, by their paths."""
_ORIGINALS = "originals"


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


def copy_in(
    repo: Repo, tree: Tree, copied: Hashes, held: Iterable[Path], committed: Iterable[str]
) -> dict[str, str]:
    """Copy the user's documents, but over none that the agent has changed. Returns all copies.

    `copied` is what an earlier call returned. `held` names folders of held-back summaries.
    `committed` are the paths that the agent's commits change.
    """
    copied = dict(copied)
    sources = {path: folder for folder in held for path in _documents_in(repo, folder)}
    sources |= dict.fromkeys(uncommitted(repo, repo.checkout), repo.checkout.project)
    present = _documents_in(repo, tree.project)
    untouched = present - uncommitted(repo, tree) - copied.keys() - set(committed)
    for path, folder in sources.items():
        target, source = tree.project / path, folder / path
        if path in untouched or file_hash(target) in (copied.get(path), file_hash(source), ""):
            copy(source, target)
            copied[path] = file_hash(target)
            untouched.add(path)
    originals = _originals(repo, tree.project)
    if present <= untouched:  # no agent has written here, so these are an earlier workspace's
        shutil.rmtree(originals, ignore_errors=True)
    for path in filter(repo.documents.is_shared, untouched):
        copy(tree.project / path, originals / path)
    return copied


def copy_out(repo: Repo, folder: Path, paths: list[str], before: Hashes, label: str) -> list[str]:
    """Copy documents to the user's checkout, and return notes.

    A document that tasks share is merged with the user's. Where any other has changed there too,
    both are kept, and the copy's name ends with `label`.
    """
    theirs = uncommitted(repo, repo.checkout) if paths else set()
    notes = []
    for path in paths:
        source, target = folder / path, repo.checkout.project / path
        original = _originals(repo, folder) / path
        if repo.documents.is_shared(path) and (original.is_file() or path not in before):
            _merge_out(repo, original, source, target)
            continue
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
    originals = repo.state / _ORIGINALS
    if originals.is_dir() and set(repo.branches()) <= {repo.layout.integration}:
        shutil.rmtree(originals)  # no task is left to need them


def _originals(repo: Repo, project: Path) -> Path:
    """Holds a workspace's shared documents as they were before its agent changed them."""
    return repo.state / _ORIGINALS / short_hash(str(project))


def _merge_out(repo: Repo, original: Path, source: Path, target: Path) -> None:
    old, new = original.read_bytes() if original.is_file() else b"", source.read_bytes()
    with repo.delivery_lock():  # tasks end at the same time, and so do phases
        current = target.read_bytes() if target.is_file() else old
        write_atomically(real(target), merge_lines(old, current, new))
    write_atomically(original, new)  # so that a second call changes nothing


def _documents_in(repo: Repo, project: Path) -> set[str]:
    if repo.documents.folder is None:
        return set()
    return {
        os.path.relpath(Path(folder, name), project)
        for folder, _, names in os.walk(project / repo.documents.folder)
        for name in names
        if ".git" not in Path(folder).relative_to(project).parts
    }

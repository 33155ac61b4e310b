"""Turn the linked worktrees that release 0.1.0 left into clones, with all their files in place."""

import shutil
from pathlib import Path

from router.engine.workspace.clone import Clone
from router.engine.workspace.repository import Repo
from router.system.files import real, small_text
from router.system.git import find_checkout, submodule_paths

_LINK_FILES = shutil.ignore_patterns("gitdir", "commondir", "locked", "config.worktree", "*.lock")


def convert_linked_worktrees(repo: Repo) -> None:
    """Git's record of each worktree goes last, so a conversion that is killed is done again."""
    for link in list(repo.git_dir.glob("worktrees/*/gitdir")):
        root = real(link.parent / small_text(link)).parent
        if root.parent != repo.layout.worktrees:
            continue
        if root.is_dir():
            _convert(Clone(repo, root.name), link.parent)
        link.unlink()
        shutil.rmtree(link.parent)


def _convert(clone: Clone, record: Path) -> None:
    checkout = clone.repo.checkout
    if clone.git_dir.is_file():
        clone.git_dir.unlink()
    shutil.rmtree(clone.git_dir, ignore_errors=True)
    clone.make_git_dir()
    if tip := checkout.tip(f"refs/heads/{clone.branch}"):
        clone.tree.git("update-ref", f"refs/heads/{clone.branch}", tip)
        checkout.git("update-ref", clone.synced, tip)
    # HEAD, the index, any merge or rebase that is under way, and the submodules' repositories.
    shutil.copytree(record, clone.git_dir, ignore=_LINK_FILES, dirs_exist_ok=True)
    _move_submodules(clone, clone.root, record)


def _move_submodules(clone: Clone, parent: Path, record: Path) -> None:
    for root in (parent / path for path in submodule_paths(parent)):
        found = find_checkout(root)
        if not found or found.root != root or not (root / ".git").is_file():
            continue
        git_dir = found.git_dir
        if git_dir.is_relative_to(record):
            git_dir = clone.git_dir / git_dir.relative_to(record)
        clone.tree.git("config", "--file", str(git_dir / "config"), "core.worktree", str(root))
        (root / ".git").write_text(f"gitdir: {git_dir}\n")
        _move_submodules(clone, root, record)

"""Make, stock and remove the worktrees that belong to a phase. No other is ever touched."""

import os
import shutil
import time
from pathlib import Path

from router.engine.workspace.layout import submodule_paths
from router.engine.workspace.lock import worktree_lock
from router.engine.workspace.repository import Repo, Tree
from router.lanes.prompt import NAMES as RULE_FILES

# A copy of one of these would still point into the user's checkout. Set-up makes them anew.
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})


def add(repo: Repo, tree: Tree, *how: str) -> list[str]:
    """Check out `how` (such as `-b BRANCH START`), and return the files copied in."""
    remove(repo, tree)
    with worktree_lock(repo):
        repo.main.git("worktree", "add", "--quiet", *how[:-1], str(tree.root), how[-1])
    tree.project.mkdir(parents=True, exist_ok=True)
    update_submodules(repo.main, tree)
    # The project's rules hold whether or not they are committed.
    rules = [name for name in RULE_FILES if (repo.main.project / name).is_file()]
    included = _included(repo.main) + [n for n in rules if not os.path.lexists(tree.project / n)]
    for path in included:
        copy(repo.main.project / path, tree.project / path)
    return included


def remove(repo: Repo, tree: Tree) -> None:
    if tree.root not in repo.registered_worktrees():
        if tree.root.exists():  # from an earlier clone at the same path: git has no copy of it
            tree.root.rename(f"{tree.root}.orphan-{time.time_ns()}")
        return
    shutil.rmtree(tree.root, ignore_errors=True)  # the slow part, so outside the lock
    with worktree_lock(repo):
        repo.main.git("worktree", "remove", "--force", "--force", str(tree.root))


def is_present(repo: Repo, tree: Tree) -> bool:
    return (tree.root / ".git").is_file() and tree.root in repo.registered_worktrees()


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    elif source.is_file() and source.resolve() != target.resolve():
        target.unlink(missing_ok=True)  # never write through a link
        shutil.copy2(source, target)


def update_submodules(source: Tree, tree: Tree) -> None:
    """Clone from the user's own copies: that needs no network, and finds unpushed commits."""
    source, tree = _top(source), _top(tree)
    if not submodule_paths(tree.root):
        return
    found = tree.fields("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
    for key, path in (entry.split("\n", 1) for entry in found):
        if (source.root / path / ".git").exists():
            url = f"{key.removesuffix('.path')}.url={source.root / path}"
            local = ("-c", url, "-c", "protocol.file.allow=always")
            tree.git(*local, "submodule", "--quiet", "update", "--init", "--checkout", "--", path)
            update_submodules(source.inner(path), tree.inner(path))


def _included(main: Tree) -> list[str]:
    """The files that `.worktreeinclude` names and git ignores."""
    found = []
    for folder in dict.fromkeys((main.root, main.project)):
        if (folder / ".worktreeinclude").is_file():
            flags = ("-z", "--others", "--ignored", "--exclude-per-directory=.worktreeinclude")
            found += _top(main).fields("ls-files", *flags, "--", str(folder))
    never = DEPENDENCY_FOLDERS | {".modelbind"}
    named = {main.local(path) for path in found if never.isdisjoint(path.split("/"))}
    return sorted(named - main.dirty().keys()) if named else []


def _top(tree: Tree) -> Tree:
    return Tree(tree.root, tree.root, tree.environ)

"""Commit what an agent left uncommitted, and keep files that are not its own out of history."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from attrs import evolve, frozen

from receipts.reports.phrases import listed
from router.engine.workspace.repository import DEPENDENCY_FOLDERS
from router.errors import FailureKind, ModelbindError
from router.system.git import Tree
from router.system.secret_files import is_secret_name

_BY_PRODUCTS = DEPENDENCY_FOLDERS | {"__pycache__", ".pytest_cache", ".DS_Store"}
_NEVER_COMMITTED = (".env", ".env.local")
_SECRET_TEXT = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/:-]{8}|_authToken=[^$\s]")
_LOG_NAMES = ("--no-show-signature", "--no-relative", "-c", "--format=", "--name-only", "-z")


@frozen
class CommitRules:
    listed: Collection[str]
    """The task's files. If the agent commits one, it stays, even if it looks like a secret."""
    message: str
    hooks: bool


def commit_leftovers(
    tree: Tree, base: str, rules: CommitRules, is_foreign: Callable[[str], bool] = lambda _: False
) -> list[str]:
    """Commit the changes in `tree`, and take foreign files and secrets out of `base..HEAD`.

    Returns the paths that were withheld because they look like secrets or are repositories.
    """
    dirty = tree.dirty()
    if unresolved := [p for p, code in dirty.items() if "U" in code or code in ("AA", "DD")]:
        raise ModelbindError(FailureKind.CONFLICT, f"a merge is unresolved in {listed(unresolved)}")
    own = [path for path in dirty if not is_foreign(path)]
    own = [path for path in own if dirty[path] != "??" or not is_by_product(path)]
    withheld = [path for path in own if _must_withhold(tree, path, dirty[path])]
    tree.on_paths("reset", "--quiet", "HEAD", paths=[p for p in withheld if dirty[p] != "??"])
    unstaged = [path for path in own if path not in withheld and dirty[path][1] != " "]
    tree.on_paths("add", "--all", paths=unstaged)
    # `git add -A` is a habit of agents. What it swept in is taken out again, and stays on disk.
    staged = [path for path, code in dirty.items() if code[0] not in " ?"]
    tree.on_paths("reset", "--quiet", "HEAD", paths=filter(is_foreign, staged))
    if dirty:
        _commit(tree, rules, set(own) - set(withheld))
    swept = set(filter(is_foreign, _committed_since(tree, base)))
    secrets = secrets_among(tree, _committed_since(tree, base, only_new=True) - swept, rules.listed)
    _purge(tree, base, swept | secrets)
    return sorted({*withheld, *secrets})


def secrets_among(tree: Tree, paths: Iterable[str], listed_paths: Collection[str]) -> set[str]:
    """Those that look like secrets. One that the task lists does not count, unless it is `.env`."""
    return {
        path
        for path in paths
        if _is_secret(tree, path)
        and (path not in listed_paths or Path(path).name in _NEVER_COMMITTED)
    }


def _commit(tree: Tree, rules: CommitRules, paths: Collection[str]) -> None:
    if tree.ask("diff", "--cached", "--quiet") is not None:
        return
    command = ("commit", "--quiet", "-m", rules.message, *(() if rules.hooks else ["--no-verify"]))
    done = tree.try_git(*command)
    # A formatting hook fixes the files and fails, once.
    if done.returncode and (fixed := [p for p, c in tree.dirty().items() if c[1] == "M"]):
        tree.on_paths("add", paths=[path for path in fixed if path in paths])
        done = tree.try_git(*command)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-2000:]
        raise ModelbindError(
            FailureKind.COMMIT_REFUSED, f"git would not commit the work:\n{said}".strip()
        )


def is_by_product(path: str) -> bool:
    """Whether the path is in a dependency folder or a cache, which is nobody's work."""
    return any(part in _BY_PRODUCTS or part.endswith(".egg-info") for part in path.split("/"))


def _must_withhold(tree: Tree, path: str, code: str) -> bool:
    file = tree.project / path
    if file.is_dir() and not file.is_symlink():
        return code == "??"  # git would store a pointer to a repository that nobody else has
    return file.exists() and _is_secret(tree, path)


def _is_secret(tree: Tree, path: str) -> bool:
    """Whether the file looks like a secret, by its name or, if it still exists, its content."""
    file = tree.project / path
    if file.is_symlink() or file.is_dir():
        return False
    if is_secret_name(path):
        return True
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return bool(_SECRET_TEXT.search(content.read(65536)))


def _committed_since(tree: Tree, base: str, only_new: bool = False) -> set[str]:
    """The paths that any commit changed. A file that was only moved is not new."""
    which = ("--find-renames", "--diff-filter=A") if only_new else ("--no-renames",)
    found = tree.fields("log", *_LOG_NAMES, *which, f"{base}..HEAD", "--")
    return {tree.local(path) for path in found if path}


def added_locally(module: Tree, tip: str, base: str | None) -> set[str]:
    """The files added by a submodule's commits that no remote, tag or `base` holds."""
    known = ("--not", "--remotes", "--tags", *filter(None, [base]))
    flags = ("--ignore-missing", "--find-renames", "--diff-filter=A")
    return set(filter(None, module.fields("log", *_LOG_NAMES, *flags, tip, *known, "--")))


def _purge(tree: Tree, base: str, paths: Collection[str]) -> None:
    """Rewrite the branch as if `paths` were never touched. The index must be that of HEAD.

    Removing them in a later commit would not do, since the history would still be pushed.
    The files on disk stay as they are, and so do the commits before the first that has one.
    """
    if not paths:
        return
    lines = tree.git("rev-list", "--reverse", "--topo-order", "--parents", f"{base}..HEAD", "--")
    new: dict[str, str] = {}
    for commit, *parents in map(str.split, lines.splitlines()):
        tree.git("reset", "--quiet", commit, "--", ":/")
        tree.on_paths("reset", "--quiet", base, paths=paths)
        content, onto = tree.git("write-tree"), [new.get(parent, parent) for parent in parents]
        trees = tree.git("rev-parse", *(f"{one}^{{tree}}" for one in (commit, *onto))).split()
        if (content, onto) == (trees[0], parents):
            new[commit] = commit
        elif [content] == trees[1:]:  # nothing else was in it
            new[commit] = onto[0]
        else:
            new[commit] = _copy_commit(tree, commit, content, onto)
    tree.git("update-ref", "HEAD", new[commit], commit)


def _copy_commit(tree: Tree, commit: str, content: str, parents: list[str]) -> str:
    flags = ("--no-show-signature", "--no-patch", "--format=%an%x00%ae%x00%aI%x00%B")
    name, email, date, message = tree.git("show", *flags, commit).split("\0")
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    return evolve(tree, environ={**tree.environ, **author}).commit_tree(content, parents, message)

"""Commit what an agent left uncommitted, and only what is its to commit."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from attrs import frozen

from router.errors import ModelbindError
from router.phase.repo import Tree, listed
from router.phase.worktrees import DEPENDENCY_FOLDERS

_BY_PRODUCTS = DEPENDENCY_FOLDERS | {"__pycache__", ".pytest_cache", ".DS_Store"}
_SECRET_NAME = re.compile(
    r"\.env(\.(?!example$|sample$|template$|dist$).*)?|.+\.(env|key|p12|pfx|jks|keystore|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pypirc|pgpass|git-credentials)"
    r"|\.?(credentials|secrets?|auth|service[-_]account.*)\.(json|ya?ml|toml)|\.?credentials",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/:-]{8}|_authToken=[^$\s]")


@frozen
class Rules:
    is_foreign: Callable[[str], bool]
    """True for a path that must stay out of the plan's branch."""
    message: str
    hooks: bool


def collect(tree: Tree, base: str, rules: Rules) -> list[str]:
    """Returns the paths that were withheld, because they look like secrets or are repositories."""
    dirty = tree.dirty()
    if unresolved := [p for p, code in dirty.items() if "U" in code or code in ("AA", "DD")]:
        raise ModelbindError("conflict", f"a merge is unresolved in {listed(unresolved)}")
    own = [path for path in dirty if not rules.is_foreign(path)]
    own = [path for path in own if dirty[path] != "??" or not _is_by_product(path)]
    withheld = [path for path in own if _is_unfit(tree.project / path, dirty[path])]
    tree.on_paths("reset", "--quiet", "HEAD", paths=[p for p in withheld if dirty[p] != "??"])
    unstaged = [path for path in own if path not in withheld and dirty[path][1] != " "]
    tree.on_paths("add", "--all", paths=unstaged)
    # `git add -A` is a habit of agents. What it swept in is taken out again, and stays on disk.
    staged = tree.fields("diff", "--cached", "--name-only", "-z", "--no-renames", base, "--")
    swept = [path for path in map(tree.local, staged) if rules.is_foreign(path)]
    tree.on_paths("reset", "--quiet", base, paths=swept)
    if dirty or swept:
        _commit(tree, rules, set(own) - set(withheld))
    return withheld


def _commit(tree: Tree, rules: Rules, paths: Collection[str]) -> None:
    if tree.ask("diff", "--cached", "--quiet") is not None:
        return
    command = ("commit", "--quiet", "-m", rules.message, *(() if rules.hooks else ["--no-verify"]))
    done = tree.attempt(*command)
    # A formatting hook fixes the files and fails, once.
    if done.returncode and (fixed := [p for p, c in tree.dirty().items() if c[1] == "M"]):
        tree.on_paths("add", paths=[path for path in fixed if path in paths])
        done = tree.attempt(*command)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-2000:]
        raise ModelbindError("commit-refused", f"git would not commit the work:\n{said}".strip())


def _is_by_product(path: str) -> bool:
    return any(part in _BY_PRODUCTS or part.endswith(".egg-info") for part in path.split("/"))


def _is_unfit(path: Path, code: str) -> bool:
    if path.is_symlink() or not path.exists():
        return False
    if path.is_dir():  # git would store a pointer to a repository that nobody else has
        return code == "??"
    with path.open("rb") as file:
        return bool(_SECRET_NAME.fullmatch(path.name) or _SECRET_TEXT.search(file.read(65536)))

"""Where a checkout keeps its git data, read from the files so that a preview starts nothing."""

import os
from contextlib import suppress
from pathlib import Path


def git_dirs(cwd: Path) -> tuple[Path, ...]:
    """What a commit writes to. In a linked worktree that leaves out `config` and `hooks`."""
    own, common = _own_and_common(_root(cwd))
    if own is None or common is None:
        return (own,) if own else ()
    shared = (common / name for name in ("objects", "refs", "logs", "reftable", "lfs"))
    return (own, *(path for path in shared if path.is_dir()))


def main_checkout(cwd: Path) -> Path:
    """The root of the checkout that `cwd` is in, or that its worktree was made from."""
    _, common = _own_and_common(root := _root(cwd))
    return common.parent if common and common.name == ".git" else root or cwd


def _root(cwd: Path) -> Path | None:
    # A preview asks this several times for each plan, and pathlib is slow to join.
    return next((up for up in (cwd, *cwd.parents) if os.path.exists(f"{up}/.git")), None)  # noqa: PTH110


def _own_and_common(root: Path | None) -> tuple[Path | None, Path | None]:
    if root is None or (root / ".git").is_dir():
        return root and root / ".git", None
    own = (root / (root / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
    with suppress(FileNotFoundError):  # a submodule shares nothing
        return own, (own / (own / "commondir").read_text().strip()).resolve()
    return own, None

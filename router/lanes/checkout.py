"""Where a checkout keeps its git data, read from the files so that a preview starts nothing."""

from contextlib import suppress
from pathlib import Path


def git_dirs(cwd: Path) -> tuple[Path, ...]:
    """What a commit writes to. In a linked worktree that leaves out `config` and `hooks`."""
    own, common = _own_and_common(cwd)
    if own is None or common is None:
        return (own,) if own else ()
    shared = (common / name for name in ("objects", "refs", "logs", "reftable", "lfs"))
    return (own, *(path for path in shared if path.is_dir()))


def main_checkout(cwd: Path) -> Path:
    """The root of the checkout that `cwd` is in, or that its worktree was made from."""
    _, common = _own_and_common(cwd)
    return common.parent if common and common.name == ".git" else _root(cwd) or cwd


def _root(cwd: Path) -> Path | None:
    return next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)


def _own_and_common(cwd: Path) -> tuple[Path | None, Path | None]:
    root = _root(cwd)
    if root is None or (root / ".git").is_dir():
        return root and root / ".git", None
    own = (root / (root / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
    with suppress(FileNotFoundError):  # a submodule shares nothing
        return own, (own / (own / "commondir").read_text().strip()).resolve()
    return own, None

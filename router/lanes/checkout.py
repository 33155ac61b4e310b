"""Where a checkout keeps its git data, read from the files so that a preview starts nothing."""

from pathlib import Path

from router.guards.checkouts import Checkout, find_checkout


def git_dirs(cwd: Path) -> tuple[Path, ...]:
    """What a commit writes to. In a linked worktree that leaves out `config` and `hooks`."""
    if not (checkout := find_checkout(cwd)):
        return ()
    if not (common := _common_dir(checkout)):
        return (checkout.git_dir,)
    shared = (common / name for name in ("objects", "refs", "logs", "reftable", "lfs"))
    return (checkout.git_dir, *(path for path in shared if path.is_dir()))


def main_checkout(cwd: Path) -> Path:
    """The root of the checkout that `cwd` is in, or that its worktree was made from."""
    if not (checkout := find_checkout(cwd)):
        return cwd
    common = _common_dir(checkout)
    return common.parent if common and common.name == ".git" else checkout.root


def _common_dir(checkout: Checkout) -> Path | None:
    """Only a linked worktree has one."""
    try:
        return (checkout.git_dir / (checkout.git_dir / "commondir").read_text().strip()).resolve()
    except FileNotFoundError:
        return None

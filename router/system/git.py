"""The one place that starts git."""

import os
import subprocess
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from attrs import frozen

from router.errors import FailureKind, ModelbindError, UnavailableError
from router.system.files import real


@frozen
class Checkout:
    root: Path
    git_dir: Path

    def head(self) -> str | None:
        """The branch; "" when HEAD is detached, and None when the file does not tell."""
        try:
            head = (self.git_dir / "HEAD").read_text(errors="replace").strip()
        except OSError:
            return None
        if head == "ref: refs/heads/.invalid":  # a reftable repository keeps HEAD elsewhere
            return None
        if head.startswith("ref:"):
            return head.removeprefix("ref:").strip().removeprefix("refs/heads/")
        return "" if len(head) in (40, 64) else None

    def made_after(self, moment: float) -> bool:
        """`git init` and `git clone` write `description`, and git never touches it again."""
        try:
            return (self.git_dir / "description").stat().st_mtime > moment
        except OSError:
            return False


def find_checkout(path: Path) -> Checkout | None:
    for folder in chain([path], path.parents):
        # os.path, because Path raises on a name that is too long or a folder that is closed.
        if not os.path.exists(f"{folder}/.git"):  # noqa: PTH110
            continue
        marker = folder / ".git"
        if os.path.isfile(marker):  # noqa: PTH113
            target = marker.read_text(errors="replace").removeprefix("gitdir:").strip()
            return Checkout(folder, real(folder / target))
        if os.path.isdir(marker / "objects"):  # noqa: PTH112
            return Checkout(folder, marker)
    return None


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


# Set by git for its hooks and aliases. Inherited, they point every command at another repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
)


def without_repository(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name not in REPOSITORY_VARIABLES}


def attempt(
    cwd: Path, *args: str, environ: Mapping[str, str], stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run git and return whatever came of it."""
    try:
        return subprocess.run(
            ["git", "-C", cwd, *args],
            env=without_repository(environ),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            # Ctrl-C reaches the terminal's whole group, and must not cut a git command short.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise UnavailableError(
            FailureKind.MISSING_GIT, "git is not on PATH", fix="install git"
        ) from None


def git(cwd: Path, *args: str, environ: Mapping[str, str], stdin: str = "") -> str:
    """Run git, which must succeed, and return its output without the final newline."""
    done = attempt(cwd, *args, environ=environ, stdin=stdin)
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise ModelbindError(FailureKind.GIT, f"git {' '.join(args)} failed: {said}")
    return done.stdout.removesuffix("\n")


def head(cwd: Path, environ: Mapping[str, str]) -> str | None:
    """The current commit; None outside a repository, before its first commit, or without git."""
    try:
        return git(cwd, "rev-parse", "--verify", "--quiet", "HEAD", environ=environ)
    except ModelbindError:
        return None

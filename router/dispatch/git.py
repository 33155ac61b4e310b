"""The one place that starts git."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from router.errors import ModelbindError, UnavailableError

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
        raise UnavailableError("missing-git", "git is not on PATH", fix="install git") from None


def git(cwd: Path, *args: str, environ: Mapping[str, str], stdin: str = "") -> str:
    """Run git, which must succeed, and return its output without the final newline."""
    done = attempt(cwd, *args, environ=environ, stdin=stdin)
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise ModelbindError("git", f"git {' '.join(args)} failed: {said}")
    return done.stdout.removesuffix("\n")


def head(cwd: Path, environ: Mapping[str, str]) -> str | None:
    """The current commit; None outside a repository, before its first commit, or without git."""
    try:
        return git(cwd, "rev-parse", "--verify", "--quiet", "HEAD", environ=environ)
    except ModelbindError:
        return None

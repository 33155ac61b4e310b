"""One run for each phase, and nothing left over from the last one."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import psutil
from attrs import evolve
from filelock import FileLock, Timeout

from receipts.storage.liveness import this_process
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, TryLaterError
from router.system.environment import marked
from router.system.processes import end_run, members

GIT_PATIENCE_SECONDS = 120


@contextmanager
def sole_run(repo: Repo) -> Iterator[Repo]:
    """Yields the repository, with its git commands marked so that the next run can find them."""
    marker = f"{repo.marker}-git"
    repo.notes.mkdir(parents=True, exist_ok=True)
    with _holding(FileLock(repo.notes / "lock"), lambda: _held_by(repo)):
        died = repo.read_note("holder") is not None
        repo.write_note("holder", this_process().model_dump())
        if died:
            _clear_up(repo, marker)
        try:
            yield evolve(repo, main=evolve(repo.main, environ=marked(repo.main.environ, marker)))
        finally:
            end_run(repo.marker)
            repo.drop_note("holder")


def sole_user_of_checkout(repo: Repo) -> AbstractContextManager[None]:
    """Two phases may run at once, but not both in the user's checkout."""
    lock = FileLock(repo.notes.parent / f"{repo.layout.worktrees.parent.name}.lock")
    return _holding(lock, lambda: "another phase is running in this checkout")


def worktree_lock(repo: Repo) -> AbstractContextManager[object]:
    """Git lists all worktrees as it adds or removes one, and trips over any that is half made."""
    return FileLock(repo.notes.parent / "worktrees.lock").acquire(poll_interval=0.005)


@contextmanager
def _holding(lock: FileLock, holder: Callable[[], str]) -> Iterator[None]:
    # The kernel frees such a lock when its holder dies, however that happens.
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TryLaterError(
            FailureKind.LOCKED, holder(), fix="wait for it to end, or stop it"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _held_by(repo: Repo) -> str:
    who = "another process"
    if holder := repo.read_note("holder"):
        since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(holder["pid_started"]))
        who = f"process {holder['pid']} on {holder['host'].partition('/')[0]}, since {since}"
    return f"phase {repo.layout.key} is being run by {who}"


def _clear_up(repo: Repo, git_marker: str) -> None:
    end_run(repo.marker)
    # Our own git commands are left to finish: one may be halfway through the user's checkout.
    deadline = time.monotonic() + GIT_PATIENCE_SECONDS
    while any(map(_is_git, members(git_marker))) and time.monotonic() < deadline:
        time.sleep(0.05)
    end_run(git_marker)
    stale = list((repo.common / "refs/heads" / repo.layout.integration).parent.glob("*.lock"))
    for root, folder in repo.registered_worktrees().items():
        if root.is_relative_to(repo.layout.worktrees):
            stale += folder.glob("*.lock")
    for path in stale:
        path.unlink(missing_ok=True)


def _is_git(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name() == "git" and "fsmonitor--daemon" not in process.cmdline()
    return False

"""Let only one run of a source go on at a time, and end what a killed one left running."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress

import psutil
from attrs import evolve
from filelock import FileLock, Timeout

from receipts.storage.liveness import this_process
from router.engine.journal import Holder
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, TryLaterError
from router.system.cancellation import in_thread
from router.system.environment import marked
from router.system.processes import end_marked, marked_processes

GIT_PATIENCE_SECONDS = 120


@asynccontextmanager
async def run_lock(repo: Repo) -> AsyncIterator[Repo]:
    """Yields the repository, with its git commands marked so that the next run can find them."""
    git_marker = f"{repo.marker}-git"
    with _holding(FileLock(repo.state / "lock"), lambda: _held_by(repo)):
        was_killed = repo.journal.read(Holder) is not None
        repo.journal.write(Holder(**dict(this_process())))
        if was_killed:
            await _clean_up(repo, git_marker)
        try:
            checkout = evolve(repo.checkout, environ=marked(repo.checkout.environ, git_marker))
            yield evolve(repo, checkout=checkout)
        finally:
            await in_thread(end_marked, repo.marker)
            repo.journal.drop(Holder)


def checkout_lock(repo: Repo) -> AbstractContextManager[None]:
    """Two sources may run at once, but not both in the user's checkout."""
    lock = FileLock(repo.state.parent / f"{repo.layout.worktrees.parent.name}.lock")
    return _holding(lock, lambda: f"another {repo.terms.group} is running in this checkout")


@contextmanager
def _holding(lock: FileLock, holder: Callable[[], str]) -> Iterator[None]:
    # The kernel frees such a lock when its holder dies, however that happens.
    try:
        lock.acquire(blocking=False)
    except Timeout:
        fix = "wait for it to end, or stop it"
        raise TryLaterError(FailureKind.LOCKED, holder(), fix=fix) from None
    try:
        yield
    finally:
        lock.release()


def _held_by(repo: Repo) -> str:
    who = "another process"
    if holder := repo.journal.read(Holder):
        since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(holder.pid_started))
        who = f"process {holder.pid} on {holder.host.partition('/')[0]}, since {since}"
    return f"{repo.terms.group} {repo.layout.key} is being run by {who}"


async def _clean_up(repo: Repo, git_marker: str) -> None:
    """End a killed run's processes, and remove the locks that its git commands left."""
    await in_thread(end_marked, repo.marker)
    # Our own git commands are left to finish: one may be halfway through the user's checkout.
    deadline = time.monotonic() + GIT_PATIENCE_SECONDS
    while any(map(_is_git, marked_processes(git_marker))) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    await in_thread(end_marked, git_marker)
    stale = list((repo.git_dir / "refs/heads" / repo.layout.integration).parent.glob("*.lock"))
    stale += (repo.git_dir / repo.layout.refs).rglob("*.lock")
    for pattern in ("*/.git/*.lock", "*/.git/refs/**/*.lock"):
        stale += repo.layout.worktrees.glob(pattern)
    for path in stale:
        path.unlink(missing_ok=True)


def _is_git(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name() == "git" and "fsmonitor--daemon" not in process.cmdline()
    return False

"""Find and end everything that a run started.

Process groups are not enough: claude's tools get groups of their own, and a daemon leaves its
session. Descendants inherit the environment, though, so a marker there finds all that keep it, even
after modelbind itself was killed.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from router.system.environment import MARKER

GRACE_SECONDS = 3.0


def members(run_id: str, session: int | None = None) -> set[psutil.Process]:
    """Live processes that carry the marker or share the session, and their descendants."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            # The kernel's many threads are in no session, and all that we start leads its own.
            if not (sid := os.getsid(pid)):
                continue
            process = psutil.Process(pid)
            if sid == session or run_id in process.environ().get(MARKER, "").split():
                found.add(process)
    for process in list(found):
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return {process for process in _alive(found) if process.pid != os.getpid()}


def end_run(run_id: str, session: int | None = None) -> None:
    """Ask the run's processes to stop, then kill those that stay. Blocks until they are gone."""
    left = members(run_id, session)
    for process in left:
        with suppress(psutil.Error):
            process.terminate()
    _wait(left)
    # Look again each time, since a process may fork as it dies.
    for _ in range(5):
        if not left or not (left := _alive(left) | members(run_id, session)):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        _wait(left)


def _alive(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    alive = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.add(process)
    return alive


def _wait(processes: set[psutil.Process]) -> None:
    # psutil.wait_procs would reap our own child, and asyncio would lose its exit code.
    deadline = time.monotonic() + GRACE_SECONDS
    while _alive(processes) and time.monotonic() < deadline:
        time.sleep(0.02)

"""Start a process, and later find and end everything that it started.

Process groups are not enough for that: claude's tools get groups of their own, and a daemon leaves
its session. Descendants inherit the environment, though, so a marker there finds all that keep it,
even after modelbind itself was killed.
"""

import asyncio
import os
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from router.system.cancellation import in_thread
from router.system.environment import MARKER

GRACE_SECONDS = 3.0


class Child(asyncio.SubprocessProtocol):
    """A process that leads a session of its own, and whose descendants end when it does.

    A protocol, since asyncio's `Process.wait` also waits for whoever inherited the pipes.
    """

    def __init__(self, marker: str, on_start: Callable[[int], None]) -> None:
        self.started = False
        self.exit_code: int | None = None
        """None if the process did not exit by itself."""
        self._marker, self._on_start = marker, on_start
        self._on_output: Callable[[int, bytes], None] | None = None
        self._exited: asyncio.Future[None] = asyncio.Future()
        self._drained: asyncio.Future[None] = asyncio.Future()

    @asynccontextmanager
    async def running(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        environ: Mapping[str, str],
        stdin: IO[bytes] | int,
        stdout: IO[bytes] | int = subprocess.PIPE,
        stderr: IO[bytes] | int = subprocess.PIPE,
        on_output: Callable[[int, bytes], None] | None = None,
    ) -> AsyncIterator[None]:
        """Run the process while the block lasts. `environ` must carry the run's marker."""
        self._on_output = on_output
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *argv,
            cwd=cwd,
            env=environ,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        with closing(transport):
            self._on_start(transport.get_pid())
            try:
                yield
            finally:
                self.exit_code = transport.get_returncode()
                await in_thread(end_marked, self._marker, transport.get_pid())
                await asyncio.wait([self._drained], timeout=1)

    async def exits_within(self, seconds: float, unless: asyncio.Future[Any] | None = None) -> bool:
        """Wait for the process to exit, but no longer than until `unless` is done."""
        either = [self._exited] if unless is None else [self._exited, unless]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return self._exited.done()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.started = True

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self._on_output:
            self._on_output(fd, data)

    def process_exited(self) -> None:
        self._exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set_result(None)


def marked_processes(marker: str, session: int | None = None) -> set[psutil.Process]:
    """Live processes that carry the marker or share the session, and their descendants."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            # The kernel's many threads are in no session, and all that we start leads its own.
            if not (sid := os.getsid(pid)):
                continue
            process = psutil.Process(pid)
            if sid == session or marker in process.environ().get(MARKER, "").split():
                found.add(process)
    for process in list(found):
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return {process for process in _alive(found) if process.pid != os.getpid()}


def end_marked(marker: str, session: int | None = None) -> None:
    """Ask the run's processes to stop, then kill those that stay. Blocks until they are gone."""
    left = marked_processes(marker, session)
    for process in left:
        with suppress(psutil.Error):
            process.terminate()
    _wait(left)
    # Look again each time, since a process may fork as it dies.
    for _ in range(5):
        if not left or not (left := _alive(left) | marked_processes(marker, session)):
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

"""Start a process, and later find and end everything that it started.

Process groups are not enough for that: claude's tools get groups of their own, and a daemon leaves
its session. Descendants inherit the environment, though, so a marker there finds all that keep it,
even after modelbind itself was killed.
"""

import asyncio
import os
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import psutil

from router.system.cancellation import in_background, in_thread
from router.system.environment import MARKER

GRACE_SECONDS = 3.0
_READ_BYTES = 256 * 1024


class Child:
    """A process that leads a session of its own, and whose descendants end when it does.

    asyncio's own subprocesses are not used. They wait for whoever inherited the pipes, and in
    Python 3.11 a cancellation while one is starting can hang for ever.
    """

    def __init__(self, marker: str, on_start: Callable[[int], None]) -> None:
        self.exit_code: int | None = None
        """None if the process did not exit by itself."""
        self._marker, self._on_start = marker, on_start
        self._exited: asyncio.Future[int] | None = None

    @property
    def started(self) -> bool:
        return self._exited is not None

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
        on_output: Callable[[int, bytes], None] = lambda stream, data: None,
    ) -> AsyncIterator[None]:
        """Run the process while the block lasts. `environ` must carry the marker.

        `on_output` gets what comes through the pipes, with 1 for stdout and 2 for stderr.
        """
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=environ,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._exited = in_background(process.wait)
        with ExitStack() as stack:
            ends: list[asyncio.Future[Any]] = [
                stack.enter_context(_reading(pipe, partial(on_output, stream)))
                for stream, pipe in enumerate((process.stdout, process.stderr), 1)
                if pipe
            ]
            try:
                self._on_start(process.pid)
                yield
            finally:
                self.exit_code = process.returncode
                await in_thread(end_marked, self._marker, process.pid)
                await asyncio.wait([self._exited, *ends], timeout=1)

    async def exits_within(self, seconds: float, unless: asyncio.Future[Any] | None = None) -> bool:
        """Wait for the process to exit, but no longer than until `unless` is done."""
        assert self._exited
        either = [self._exited] if unless is None else [self._exited, unless]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return self._exited.done()


@contextmanager
def _reading(pipe: IO[bytes], on_data: Callable[[bytes], None]) -> Iterator[asyncio.Future[None]]:
    """Pass on what comes through a pipe, and then close it. Yields a future for the pipe's end."""
    loop = asyncio.get_running_loop()
    end: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        if data := os.read(pipe.fileno(), _READ_BYTES):
            on_data(data)
        else:
            loop.remove_reader(pipe)
            end.set_result(None)

    with pipe:
        loop.add_reader(pipe, read)
        try:
            yield end
        finally:
            loop.remove_reader(pipe)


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
    # psutil.wait_procs would reap our own child, and its exit code would be lost.
    deadline = time.monotonic() + GRACE_SECONDS
    while _alive(processes) and time.monotonic() < deadline:
        time.sleep(0.02)

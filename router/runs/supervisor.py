"""One process: its output line by line, its time limits, and the end of its whole tree."""

import asyncio
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from attrs import frozen

from receipts.schema import Failure
from router.errors import FailureKind, failure
from router.lanes.base import Command, Launch, RunState, Stream
from router.system.environment import with_changes
from router.system.processes import end_run

TICK_SECONDS = 0.1
# How long a CLI may stay after its final event, held by a child that keeps its pipes open.
LINGER_SECONDS = 5.0
# The same, with a command of the agent's in the background: a test run, or a forgotten server.
BACKGROUND_SECONDS = 300.0
# A longer line is dropped, so that memory stays bounded whatever the CLI prints.
LINE_LIMIT = 64 * 1024 * 1024

OnLine = Callable[[Stream, str], None]


@frozen(kw_only=True)
class Limits:
    total: float
    idle: float


class Lines:
    def __init__(self, stream: Stream, on_line: OnLine) -> None:
        self._stream, self._on_line = stream, on_line
        self._partial: bytearray | None = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            if self._partial is not None:
                self._on_line(self._stream, (self._partial + end).decode(errors="replace"))
            self._partial = bytearray()
        if self._partial is not None:
            self._partial += rest
            if len(self._partial) > LINE_LIMIT:
                self._partial = None

    def close(self) -> None:
        if self._partial:
            self.feed(b"\n")


class Supervisor(asyncio.SubprocessProtocol):
    """A protocol, since asyncio's `Process.wait` also waits for whoever inherited the pipes."""

    def __init__(self, state: RunState, on_line: OnLine, on_start: Callable[[int], None]) -> None:
        self.started = False
        self.failure: Failure | None = None
        self.exit_code: int | None = None
        """None if it was ended from here."""
        self._seen = state
        self._pipes = {1: Lines("stdout", on_line), 2: Lines("stderr", on_line)}
        self._on_line, self._on_start = on_line, on_start
        self._last_heard = time.monotonic()
        self._over, self._drained = asyncio.Event(), asyncio.Event()

    def abort(self, reason: Failure) -> None:
        self.failure = self.failure or reason
        self._over.set()

    async def run(
        self, program: str, command: Command, launch: Launch, run_id: str, limits: Limits
    ) -> None:
        with ExitStack() as stack:
            followed = stack.enter_context(command.follow.open()) if command.follow else None
            # A file is closed at its end, as codex needs, and no pipe can fill up.
            prompt = launch.scratch / "stdin"
            prompt.write_bytes((command.stdin or "").encode())
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                program,
                *command.argv[1:],
                cwd=launch.cwd,
                env=with_changes(launch.environ, command.env),
                stdin=stack.enter_context(prompt.open("rb")),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
            stack.callback(process.close)
            self._on_start(process.get_pid())
            try:
                await self._watch(followed, limits)
            finally:
                self.exit_code = process.get_returncode()
                await asyncio.to_thread(end_run, run_id, process.get_pid())
                await _at_most(1, self._drained)
                self._follow(followed)
                for lines in self._pipes.values():
                    lines.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.started = True

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._last_heard = time.monotonic()
        try:
            self._pipes[fd].feed(data)
        except Exception as error:  # asyncio would only log it, and the rest of `data` is lost
            self.abort(failure(FailureKind.SYSTEM, str(error)))

    def process_exited(self) -> None:
        self._over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def _watch(self, followed: TextIO | None, limits: Limits) -> None:
        state, started = self._seen, time.monotonic()
        self._last_heard = unfinished_at = started
        while not await _at_most(TICK_SECONDS, self._over):
            self._follow(followed)
            now = time.monotonic()
            if state.finished:
                patience = (
                    min(BACKGROUND_SECONDS, limits.idle) if state.left_running else LINGER_SECONDS
                )
                if now - unfinished_at > patience or now - started > limits.total:
                    return
                continue
            unfinished_at = now
            if state.trouble and state.give_up_at and now >= state.give_up_at:
                self.abort(state.trouble)
            elif now - started > limits.total:
                self.abort(failure(FailureKind.TIMEOUT, f"the limit is {limits.total:g} s"))
            elif now - self._last_heard > limits.idle:
                self.abort(
                    state.trouble or failure(FailureKind.IDLE, f"nothing for {limits.idle:g} s")
                )

    def _follow(self, followed: TextIO | None) -> None:
        if followed is None:
            return
        for number in followed.read().split():
            self._last_heard = time.monotonic()
            event = Path(f"{followed.name}.{number}")
            with suppress(FileNotFoundError):  # a process id came round again before it was read
                self._on_line("events", event.read_text(encoding="utf-8", errors="replace").strip())
                event.unlink()


async def _at_most(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()

"""Run an agent's CLI: pass on its output line by line, and hold it to its time limits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO

from attrs import frozen

from receipts.records import Failure
from router.errors import FailureKind, failure
from router.lanes.base import Command, Launch, Stream
from router.lanes.run_state import RunState
from router.system.environment import with_changes
from router.system.processes import Child

TICK_SECONDS = 0.1
# How long a CLI may stay after its final event, held by a child that keeps its pipes open.
LINGER_SECONDS = 5.0
# The same, with a command of the agent's in the background: a test run, or a forgotten server.
BACKGROUND_SECONDS = 300.0
# A longer line is dropped, so that memory stays bounded whatever the CLI prints.
LINE_LIMIT = 64 * 1024 * 1024

OnLine = Callable[[Stream, str], None]


@frozen(kw_only=True)
class TimeLimits:
    total: float
    idle: float
    """The longest time without any output."""


class Lines:
    """Splits one stream's bytes into lines of text."""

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


class Supervisor:
    """Watches one CLI process. `on_line` keeps `state` up to date, and this only reads it."""

    def __init__(self, child: Child, state: RunState, limits: TimeLimits, on_line: OnLine) -> None:
        self.child, self._state, self._limits, self._on_line = child, state, limits, on_line
        self._pipes = {1: Lines("stdout", on_line), 2: Lines("stderr", on_line)}
        self._last_output = time.monotonic()

    async def run(
        self,
        program: Sequence[str],
        command: Command,
        launch: Launch,
        aborted: asyncio.Future[Failure],
    ) -> Failure | None:
        """Returns once the CLI and its descendants are gone, with the limit that it hit, if any."""
        with ExitStack() as stack:
            event_list = stack.enter_context(command.follow.open()) if command.follow else None
            for lines in self._pipes.values():
                stack.callback(lines.close)
            stack.callback(self._read_events, event_list)
            # A file, because it ends by itself, as codex needs, and cannot fill up like a pipe.
            prompt = launch.scratch / "stdin"
            prompt.write_bytes((command.stdin or "").encode())
            async with self.child.running(
                (*program, *command.argv[1:]),
                cwd=launch.cwd,
                environ=with_changes(launch.environ, command.env),
                stdin=stack.enter_context(prompt.open("rb")),
                on_output=self._on_output,
            ):
                return await self._watch(event_list, aborted)

    async def _watch(
        self, event_list: TextIO | None, aborted: asyncio.Future[Failure]
    ) -> Failure | None:
        state, limits = self._state, self._limits
        started = self._last_output = last_unfinished = time.monotonic()
        while not await self.child.exits_within(TICK_SECONDS, unless=aborted):
            self._read_events(event_list)
            now = time.monotonic()
            if aborted.done():
                break
            if state.finished:
                if now - last_unfinished > self._patience() or now - started > limits.total:
                    break
                continue
            last_unfinished = now
            if state.trouble and state.give_up_at and now >= state.give_up_at:
                return state.trouble
            if now - started > limits.total:
                return failure(FailureKind.TIMEOUT, f"the limit is {limits.total:g} s")
            if now - self._last_output > limits.idle:
                return state.trouble or failure(FailureKind.IDLE, f"nothing for {limits.idle:g} s")
        return None

    def _patience(self) -> float:
        """How long the CLI may stay after its final event."""
        if self._state.left_running:
            return min(BACKGROUND_SECONDS, self._limits.idle)
        return LINGER_SECONDS

    def _on_output(self, fd: int, data: bytes) -> None:
        self._pipes[fd].feed(data)
        if not self._state.line_is_debug:  # it shows even a WebSocket's pings
            self._last_output = time.monotonic()

    def _read_events(self, event_list: TextIO | None) -> None:
        """Pass on the events that a CLI's hooks have written to files; see `Command.follow`."""
        if event_list is None:
            return
        for number in event_list.read().split():
            self._last_output = time.monotonic()
            event = Path(f"{event_list.name}.{number}")
            with suppress(FileNotFoundError):  # a process id came round again before it was read
                self._on_line("events", event.read_text(encoding="utf-8", errors="replace").strip())
                event.unlink()

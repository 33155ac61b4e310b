"""Wait for blocking work and for the user's shell commands, in a way that cancels cleanly."""

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TypeVar

from attrs import frozen

from receipts.redaction.redact import redact
from receipts.storage.store import new_id
from router.system.environment import marked
from router.system.git import without_repository
from router.system.processes import end_run
from router.system.watchdog import watchdog

T = TypeVar("T")
TAIL_BYTES = 16_000
TAIL_LINES = 15


@frozen
class Exited:
    code: int | None
    """None after a time-out."""
    tail: str

    def __str__(self) -> str:
        how = "timed out" if self.code is None else f"exited with {self.code}"
        return f"{how}\n{self.tail}".strip()


async def blocking(work: Callable[..., T], *args: object) -> T:
    """Run in a thread. A cancellation waits for it, so that git never runs behind our back."""
    future = asyncio.get_running_loop().run_in_executor(None, work, *args)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        future.exception()
        raise


async def shell(
    command: str,
    cwd: Path,
    environ: Mapping[str, str],
    timeout: float,
    *,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> Exited:
    """Run a command that the user configured, and end all that it leaves running."""
    run_id = new_id()
    with ExitStack() as stack:
        # A file, not a pipe, which a child in the background would hold open.
        log = stack.enter_context(TemporaryFile())
        on_start = stack.enter_context(watchdog(run_id))
        process = await asyncio.create_subprocess_shell(
            command,
            executable=_bash(environ),
            cwd=cwd,
            env=marked(without_repository(environ), run_id),
            stdin=stdin or asyncio.subprocess.DEVNULL,
            stdout=stdout or log,
            stderr=log,
            start_new_session=True,
        )
        on_start(process.pid)
        try:
            async with asyncio.timeout(timeout):
                code = await process.wait()
        except TimeoutError:
            code = None
        finally:
            await blocking(end_run, run_id, process.pid)
            await process.wait()
        log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
        lines = redact(log.read().decode(errors="replace"), environ).strip().splitlines()
    return Exited(code, "\n".join(line[:200] for line in lines[-TAIL_LINES:]))


def _bash(environ: Mapping[str, str]) -> str | None:
    """GSD runs these commands with bash, so they may say `source` or `[[`."""
    return shutil.which("bash", path=environ.get("PATH"))

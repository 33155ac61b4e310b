"""Run a shell command that the user configured, such as the project's tests."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from attrs import frozen

from receipts.redaction.redact import redact
from receipts.storage.store import new_id
from router.system.environment import marked
from router.system.git import without_repository
from router.system.processes import Child
from router.system.watchdog import watchdog

TAIL_BYTES = 16_000
TAIL_LINES = 40


@frozen
class ShellResult:
    code: int | None
    """None after a time-out."""
    tail: str
    """The last lines of the output, redacted."""
    whole: str | None = None
    """All of it, if it is short."""

    def __str__(self) -> str:
        how = "timed out" if self.code is None else f"exited with {self.code}"
        return f"{how}\n{self.tail}".strip()


async def run_shell(
    command: str,
    cwd: Path,
    environ: Mapping[str, str],
    timeout: float,
    *,
    prefix: Sequence[str] = (),
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> ShellResult:
    """Run the command, which `prefix` may confine, and then end whatever it has left running."""
    # GSD runs these commands with bash, so they may use `source` or `[[`.
    shell = shutil.which("bash", path=environ.get("PATH")) or "/bin/sh"
    marker = new_id()
    with TemporaryFile() as log, watchdog(marker) as on_start:
        child = Child(marker, on_start)
        async with child.running(
            (*prefix, shell, "-c", command),
            cwd=cwd,
            environ=marked(without_repository(environ), marker),
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or log,
            stderr=log,
        ):
            await child.exits_within(timeout)
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
        lines = redact(log.read().decode(errors="replace"), environ).strip().splitlines()
    tail = "\n".join(line[:200] for line in lines[-TAIL_LINES:])
    return ShellResult(child.exit_code, tail, None if start else "\n".join(lines))

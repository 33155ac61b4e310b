"""`modelbind sandbox`: run a command in a throw-away HOME."""

import os
import signal
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import command_app, say
from router.errors import Exit, FailureKind, UsageError
from router.runs.attachments.temp_home import temp_home

app = command_app()


@app.command(
    epilog="Example: modelbind sandbox --root /tmp/trial -- hermes chat",
    context_settings={"allow_interspersed_args": False},
)
def sandbox(
    ctx: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="CMD", help="What to run, after `--`.")],
    root: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep the sandbox in DIR. The default is temporary."),
    ] = None,
) -> None:
    """Run a command with a throw-away HOME, and watch the real one's service units.

    Exits with the command's own status, 78 for an unsafe root, or 70 if a real unit changed.
    """
    directory: Path = ctx.obj.directory
    if root == "":  # an unset variable, which Path would take for the working directory
        raise UsageError(FailureKind.USAGE, "--root is empty", fix="name a folder, or leave it out")
    kept = directory / os.path.expanduser(root) if root else None  # noqa: PTH111 (Path's can raise)
    with temp_home(os.environ, kept) as environ:
        status = _run(command, directory, environ)
    if status in (Exit.TRIPWIRE, Exit.BAD_CONFIG):
        say(f"note: {status} is the command's own status; the sandbox found nothing wrong")
    raise typer.Exit(status)


def _run(command: list[str], directory: Path, environ: dict[str, str]) -> int:
    """Run the command and return its status. Signals are relayed, so the tripwire still runs."""
    received: list[int] = []
    process: subprocess.Popen[bytes] | None = None

    def relay(number: int, _frame: object) -> None:
        received.append(number)
        if process and not (number == signal.SIGINT and _terminal_sends_interrupts()):
            process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, relay)
    try:
        process = subprocess.Popen(command, cwd=directory, env=environ, close_fds=False)
    except OSError as error:
        say(f"error: cannot start {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    for early in list(received):
        process.send_signal(early)
    status = process.wait()
    if received:
        return 128 + received[-1]
    return 128 - status if status < 0 else status


def _terminal_sends_interrupts() -> bool:
    """Whether Ctrl-C reaches the command directly. A second one would often mean "abort"."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False

"""What an agent is doing: one live line in a terminal, plain lines anywhere else."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from receipts.redaction.terminal import one_line
from receipts.storage.job_log import in_ci
from router.cli.common import say
from router.events import AgentSpoke, Event, Notice, ToolStarted, Watch

WIDTH = 120


def shortened(text: str) -> str:
    """One short line. Events come redacted, so this cannot cut a secret in half."""
    line = one_line(text)
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def has_live_view(environ: Mapping[str, str]) -> bool:
    # Some CI runners offer a terminal, and would log every redrawing.
    return sys.stderr.isatty() and environ.get("TERM") != "dumb" and not in_ci(environ)


@contextmanager
def run_progress(agent: str) -> Iterator[Watch]:
    if not has_live_view(os.environ):
        yield _log
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as live:
        line = live.add_task(one_line(agent))

        def watch(event: Event) -> None:
            if isinstance(event, ToolStarted | AgentSpoke):
                live.update(line, description=f"{one_line(agent)}: {shortened(event.text)}")
            else:
                _log(event)

        yield watch


def _log(event: Event) -> None:
    """The agent's prose stays out of logs."""
    match event:
        case Notice(text):
            say(f"note: {one_line(text)}")
        case ToolStarted(text):
            say(f"tool: {shortened(text)}")

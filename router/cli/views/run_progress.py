"""What an agent is doing: one live line in a terminal, plain lines in a pipe."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from receipts.redaction.redact import redact
from receipts.redaction.terminal import one_line
from receipts.storage.job_log import in_ci
from router.cli.common import say
from router.events import Activity, AgentSpoke, Notice

WIDTH = 120


def brief(activity: Activity) -> str:
    # Redacted before it is cut, or half a secret would pass for plain text.
    line = one_line(redact(activity.text[: 64 * WIDTH]))
    return line if isinstance(activity, Notice) or len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def is_watched(environ: Mapping[str, str]) -> bool:
    # Some CI runners offer a terminal, and would log every redrawing.
    return sys.stderr.isatty() and environ.get("TERM") != "dumb" and not in_ci(environ)


@contextmanager
def progress(agent: str) -> Iterator[Callable[[Activity], None]]:
    if not is_watched(os.environ):
        yield _plain
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as live:
        task = live.add_task(one_line(agent))

        def watch(activity: Activity) -> None:
            if isinstance(activity, Notice):
                _plain(activity)
            else:
                live.update(task, description=f"{one_line(agent)}: {brief(activity)}")

        yield watch


def _plain(activity: Activity) -> None:
    if not isinstance(activity, AgentSpoke):  # the agent's prose stays out of logs
        say(f"{'note' if isinstance(activity, Notice) else 'tool'}: {brief(activity)}")

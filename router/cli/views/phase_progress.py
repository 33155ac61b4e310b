"""A phase as it runs: a live table in a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from receipts.redaction.terminal import one_line
from receipts.reports import phrases
from receipts.schema import Receipt
from receipts.storage.job_log import announce, announce_start
from router.cli.common import say
from router.cli.views.run_progress import has_live_view, shortened
from router.engine.report import TaskChanged
from router.engine.task import QUEUED, STUCK, Status, TaskState
from router.events import Event, Notice, RunFinished, RunStarted, ToolStarted, Watch

if TYPE_CHECKING:
    from rich.table import Table

_ENDED = STUCK | {Status.DONE, Status.HELD}
_IDLE = QUEUED | {Status.SKIPPED, Status.SUPERSEDED}


@contextmanager
def phase_progress(environ: Mapping[str, str]) -> Iterator[Watch]:
    view = _View(environ, plain=not has_live_view(environ))
    if view.plain:
        yield view.watch
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    with Live(console=console, transient=True, get_renderable=lambda: view.table(console.height)):
        yield view.watch


class _View:
    def __init__(self, environ: Mapping[str, str], plain: bool) -> None:
        self.environ, self.plain = environ, plain
        self.states: dict[str, TaskState] = {}
        self.started: dict[str, float] = {}
        self.doing: dict[str, str] = {}

    def watch(self, event: Event) -> None:
        with suppress(OSError):  # a closed terminal or pipe must not end the agents' work
            match event:
                case Notice(text, task=task):
                    say(f"{task}: note: {text}" if task else f"note: {text}")
                case TaskChanged(state):
                    self._changed(state)
                case ToolStarted(text, task=str(task)):
                    self.doing[task] = text
                case RunStarted(receipt):
                    announce_start(receipt, self.environ)
                case RunFinished(receipt, task=str(task)):
                    self._announce(task, receipt)

    def table(self, height: int) -> "Table":
        from rich.table import Table
        from rich.text import Text

        states = list(self.states.values())  # a copy, since rich draws in another thread
        done = sum(state.status == Status.DONE for state in states)
        caption = f"{done} of {len(states)} done"
        table = Table(box=None, caption=caption, caption_justify="left", expand=True)
        for title in ("plan", "state", "lane", "model", "time"):
            table.add_column(title, no_wrap=True)
        table.add_column("", no_wrap=True, ratio=1)
        # Where not all fit, those at work come first.
        by_interest = sorted(states, key=lambda one: (one.status in _ENDED, one.status in _IDLE))
        shown = {state.id for state in by_interest[: max(1, height - 4)]}
        for state in (state for state in states if state.id in shown):
            at_work = state.status not in _ENDED | _IDLE and state.id in self.started
            took = state.receipt and state.receipt.duration_s
            seconds = time.monotonic() - self.started[state.id] if at_work else took
            spent = phrases.duration(seconds) if seconds else ""
            doing = shortened(self.doing.get(state.id, ""))
            cells = (one_line(state.id), state.status, state.lane, state.model, spent, doing)
            style = "" if at_work else "red" if state.failure else "dim"
            table.add_row(*map(Text, cells), style="green" if state.result else style)
        return table

    def _changed(self, state: TaskState) -> None:
        before = self.states.get(state.id)
        self.states[state.id], self.doing[state.id] = state, state.detail
        if before and before.status == state.status:
            return
        if state.status == Status.PREPARING:
            self.started[state.id] = time.monotonic()
        if not self.plain:
            return
        if state.status == Status.RUNNING:
            say(f"{state.id}: running on {state.lane}, {state.model or '(unpinned)'}")
        elif state.status in _ENDED - _IDLE and (state.selected or state.receipts):
            result = f" ({state.result})" if state.result else ""
            cause = f": {state.failure.message.splitlines()[0]}" if state.failure else ""
            say(f"{state.id}: {state.status}{result}{cause}")

    def _announce(self, task: str, receipt: Receipt) -> None:
        """Print the receipt in CI; on GitHub, in a group that folds."""
        folds = self.environ.get("GITHUB_ACTIONS") == "true"
        if folds:  # not with `say`, which keeps a runner from acting on such lines
            title = one_line(f"{task}: {receipt.outcome}, {phrases.model(receipt)}")
            print(f"::group::{title.replace('%', '%25')}", file=sys.stderr)
        announce(receipt, self.environ)
        if folds:
            print("::endgroup::", file=sys.stderr, flush=True)

"""A phase as it runs: a live table in a terminal, plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from receipts.redaction.terminal import one_line
from receipts.reports import phrases
from receipts.storage.job_log import announce, announce_start
from router.cli.common import say
from router.cli.views.run_progress import brief, is_watched
from router.engine.state import QUEUED, STUCK, Job, Report, Status, Watch
from router.events import ToolStarted

if TYPE_CHECKING:
    from rich.table import Table

_ENDED = STUCK | {Status.DONE}
_SILENT = QUEUED | {Status.SKIPPED, Status.SUPERSEDED}


@contextmanager
def progress(environ: Mapping[str, str] = os.environ) -> Iterator[Watch]:
    log = _Log(environ, plain=not is_watched(environ))
    if log.plain:
        yield log.watch
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    with Live(console=console, transient=True, get_renderable=lambda: log.table(console.height)):
        yield log.watch


class _Log:
    """Says each thing once. A plan's closing lines are printed together, never interleaved."""

    def __init__(self, environ: Mapping[str, str], plain: bool) -> None:
        self.environ, self.plain = environ, plain
        self.report: Report | None = None
        self.said: set[tuple[object, ...]] = set()
        self.states: dict[str, Status] = {}
        self.started: dict[str, float] = {}

    def watch(self, report: Report) -> None:
        self.report = report
        with suppress(OSError):  # a closed terminal or pipe must not end the agents' work
            for notice in report.notices:
                self._once(f"note: {notice}")
            for job in report.everything:
                for note in job.notes:
                    self._once(f"{job.id}: note: {note}")
                if self.states.get(job.id) != job.status:
                    self.states[job.id] = job.status
                    self._moved(job)
                self._announce(job)

    def table(self, height: int) -> "Table":
        from rich.table import Table
        from rich.text import Text

        jobs = self.report.everything if self.report else []
        done = sum(job.status == Status.DONE for job in jobs)
        table = Table(box=None, caption=f"{done} of {len(jobs)} done", caption_justify="left")
        for title in ("plan", "state", "lane", "model", "time"):
            table.add_column(title, no_wrap=True)
        table.add_column("", no_wrap=True, ratio=1)
        table.expand = True
        # Where not all fit, those at work come first.
        by_interest = sorted(jobs, key=lambda job: (job.status in _ENDED, job.status in _SILENT))
        shown = set(by_interest[: max(1, height - 4)])
        for job in (job for job in jobs if job in shown):
            at_work = job.status not in _ENDED | _SILENT and job.id in self.started
            took = job.receipt and job.receipt.duration_s
            seconds = time.monotonic() - self.started[job.id] if at_work else took
            spent = phrases.duration(seconds) if seconds else ""
            doing = brief(ToolStarted(job.activity))
            cells = (one_line(job.id), job.status, job.lane, job.model, spent, doing)
            style = "" if at_work else "red" if job.failure else "dim"
            table.add_row(*map(Text, cells), style="green" if job.result else style)
        return table

    def _moved(self, job: Job) -> None:
        if job.status == Status.PREPARING:
            self.started[job.id] = time.monotonic()
        if job.status == Status.RUNNING and self.plain:
            say(f"{job.id}: running on {job.lane}, {job.model or '(unpinned)'}")
        has_ended = job.status in _ENDED - _SILENT and (job.selected or job.receipts)
        if has_ended and self.plain:
            result = f" ({job.result})" if job.result else ""
            cause = f": {job.failure.message.splitlines()[0]}" if job.failure else ""
            say(f"{job.id}: {job.status}{result}{cause}")

    def _announce(self, job: Job) -> None:
        if job.begun and (key := (job.begun.id, "running")) not in self.said:
            self.said.add(key)
            announce_start(job.begun, self.environ)
        for receipt in job.receipts:
            key = (receipt.id, receipt.outcome)
            if receipt.outcome != "running" and key not in self.said:
                self.said.add(key)
                with self._group(f"{job.id}: {receipt.outcome}, {phrases.model(receipt)}"):
                    announce(receipt, self.environ)

    @contextmanager
    def _group(self, title: str) -> Iterator[None]:
        """On GitHub, a section that folds. `say` would defuse it."""
        if self.environ.get("GITHUB_ACTIONS") != "true":
            yield
            return
        print(f"::group::{one_line(title).replace('%', '%25')}", file=sys.stderr)
        yield
        print("::endgroup::", file=sys.stderr, flush=True)

    def _once(self, line: str) -> None:
        if (line,) not in self.said:
            self.said.add((line,))
            say(line)

"""The state of a run, as parsed from its CLI's output so far. It is the same on every lane."""

import time
from collections.abc import Mapping
from typing import Any

from attrs import define, field

from receipts.records import Failure
from receipts.schema import CallClass, ReportedModel, Usage
from router.errors import FailureKind
from router.events import Activity, Notice

# This many rejected logins in a row end the run. A CLI may refresh its token on the first 401.
AUTH_RETRIES = 3
# This many other errors in a row end the run, but only before the first answer:
# after it there is work to lose, and an outage may pass.
OUTAGE_RETRIES = 4


@define
class RunState:
    rate_limit_wait: float = 0
    session_id: str | None = None
    answer: str = ""
    reports: list[ReportedModel] = field(factory=list)
    usage: Usage | None = None
    usage_windows: dict[str, float] = field(factory=dict)
    turns: int = 0
    counts_requests: bool = True
    """Whether each of `turns` is one model request. If not, it only shows activity."""
    hides_stopped_commands: bool = False
    """Whether a command that the CLI's sandbox stops may be missing from its events."""
    tool_calls: int = 0
    tools_ran: int = 0
    denied_last: str | None = None
    """The tool that was last denied, unless another call has run since."""
    refused_calls: list[Mapping[str, Any] | None] = field(factory=list)
    """Each as a hook's payload would give it, or None where the CLI does not say which it was."""
    finished: bool = False
    """Nothing more is expected from the CLI."""
    left_running: int = 0
    """The number of background commands. They keep the CLI alive, and may cause another turn."""
    trouble: Failure | None = None
    """Why the CLI is retrying, if it is."""
    give_up_at: float | None = None
    """The monotonic time at which `trouble` ends the run."""
    write_refused: bool = False
    """Whether there is a sign that the confinement stopped a write."""
    line_is_debug: bool = False
    """Whether the last line was debug output that modelbind asked for, which is never kept."""
    _retries: int = 0
    _retrying_since: float = 0

    def report(
        self, model: str | None, call_class: CallClass = "main", *, asked: bool = False
    ) -> None:
        known = {(report.model, report.call_class) for report in self.reports}
        if model and (model, call_class) not in known:
            is_counted = self.turns and self.counts_requests and call_class == "main"
            turn = self.turns if is_counted else None
            self.reports.append(
                ReportedModel(model=model, call_class=call_class, turn=turn, asked=asked)
            )

    def answered(self) -> None:
        self.turns += 1
        self.trouble, self.give_up_at, self._retries = None, None, 0

    def command_allowed(self) -> None:
        """Note that the guards passed a command. It may count as denied until it is seen to run."""
        if self.hides_stopped_commands:
            self.denied_last = "a command that the CLI's sandbox stopped"

    def tool_ended(self, name: str, *, denied: bool) -> None:
        self.tool_calls += 1
        self.tools_ran += not denied
        self.denied_last = name if denied else None

    def retrying(self, trouble: Failure, delay: float | None, *, counts: bool = True) -> Activity:
        """Note that the CLI will retry in `delay` seconds (None: unknown). Set `give_up_at`.

        A retry does not count while the CLI still has another way to connect.
        """
        now = time.monotonic()
        if not self.trouble or self.trouble.kind != trouble.kind:
            self._retries, self._retrying_since = 0, now
        self.trouble, self.give_up_at = trouble, None
        self._retries += counts
        if trouble.kind == FailureKind.RATE_LIMIT:
            limit = self._retrying_since + self.rate_limit_wait
            if delay is None:
                self.give_up_at = limit
            elif now + delay > limit:
                self.give_up_at = now
        elif trouble.kind == FailureKind.AUTH:
            self.give_up_at = now if self._retries >= AUTH_RETRIES else None
        elif not self.turns and self._retries >= OUTAGE_RETRIES:
            self.give_up_at = now
        return Notice(trouble.message)

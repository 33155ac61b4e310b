"""What a CLI has said about its run so far, in terms that fit every lane."""

import time

from attrs import define, field

from receipts.schema import CallClass, Failure, ReportedModel, Usage
from router.errors import FailureKind
from router.events import Activity, Notice

# Retries in a row after which waiting is pointless. A CLI may refresh its token on the first 401.
AUTH_RETRIES = 3
# Only before the first answer: later on there is work to lose, and an outage may pass.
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
    """Whether each of `turns` is one request, and not just a sign of life."""
    hides_stopped_commands: bool = False
    tool_calls: int = 0
    tools_ran: int = 0
    denied_last: str | None = None
    """The tool that was last denied, unless another call has run since."""
    finished: bool = False
    """Nothing more is expected from the CLI."""
    left_running: int = 0
    """Background commands that keep the CLI alive, and may earn another turn when they end."""
    trouble: Failure | None = None
    """Why the CLI is retrying, if it is."""
    give_up_at: float | None = None
    """The monotonic time at which `trouble` ends the run."""
    _retries: int = 0
    _troubled_since: float = 0

    def report(self, model: str | None, call_class: CallClass = "main") -> None:
        known = {(report.model, report.call_class) for report in self.reports}
        if model and (model, call_class) not in known:
            turn = self.turns if call_class == "main" else 0
            self.reports.append(
                ReportedModel(model=model, call_class=call_class, turn=turn or None)
            )

    def answered(self) -> None:
        self.turns += 1
        self.trouble, self.give_up_at, self._retries = None, None, 0

    def command_allowed(self) -> None:
        """Where an allowed command may vanish, it counts as denied until it is seen to run."""
        if self.hides_stopped_commands:
            self.denied_last = "a command that the CLI's sandbox stopped"

    def tool_ended(self, name: str, *, denied: bool) -> None:
        self.tool_calls += 1
        self.tools_ran += not denied
        self.denied_last = name if denied else None

    def retrying(self, trouble: Failure, delay: float | None) -> Activity:
        """The CLI will try again after `delay` seconds, or None if it does not say when."""
        now = time.monotonic()
        if not self.trouble or self.trouble.kind != trouble.kind:
            self._retries, self._troubled_since = 0, now
        self.trouble, self.give_up_at = trouble, None
        self._retries += 1
        if trouble.kind == FailureKind.RATE_LIMIT:
            limit = self._troubled_since + self.rate_limit_wait
            if delay is None:
                self.give_up_at = limit
            elif now + delay > limit:
                self.give_up_at = now
        elif trouble.kind == FailureKind.AUTH:
            self.give_up_at = now if self._retries >= AUTH_RETRIES else None
        elif not self.turns and self._retries >= OUTAGE_RETRIES:
            self.give_up_at = now
        return Notice(trouble.message)

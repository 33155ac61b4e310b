"""The result of running a source's tasks, and the board that tracks them on the way."""

from collections.abc import Mapping
from typing import ClassVar

from attrs import evolve, frozen

from receipts.records import Failure
from receipts.schema import Cost, Receipt, Usage
from router.engine.task import Status, TaskKind, TaskState
from router.engine.workspace.toolchain import ProjectCommand
from router.errors import Exit
from router.events import Event, Notice, RunFinished, Watch


@frozen
class TaskChanged(Event):
    """A task has a new status or detail. It is also sent for every task at the start."""

    state: TaskState


@frozen(kw_only=True)
class Report:
    """What became of each task, or in a preview what would run."""

    # A wrong model, then a refusal (2), then failed work, then "try later".
    _GRAVITY: ClassVar[dict[int, int]] = {Exit.WRONG_MODEL: 3, Exit.FAILED: 1, Exit.TRY_LATER: 0}

    name: str
    title: str
    tasks: tuple[TaskState, ...]
    """Each comes after all that it waits for."""
    jobs: int
    """How many tasks may run at once."""
    commands: Mapping[str, ProjectCommand]
    """The project's `setup`, `build` and `test` commands."""
    critical_path: tuple[str, ...]
    notices: tuple[str, ...]
    provided: tuple[str, ...] = ()
    """In a preview, the ignored files of the user's that each workspace gets."""
    target_branch: str | None = None
    is_preview: bool = False
    run_id: str | None = None
    verdict: str | None = None
    failure: Failure | None = None
    """What went wrong with the run as a whole."""

    @property
    def work(self) -> list[TaskState]:
        """All tasks but the verifier."""
        return [state for state in self.tasks if state.task.kind is TaskKind.WORK]

    @property
    def plans(self) -> list[TaskState]:
        """`work`, by its name in a phase."""
        return self.work

    @property
    def verifier(self) -> TaskState | None:
        return next((state for state in self.tasks if state.task.kind is TaskKind.VERIFY), None)

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for state in self.tasks for receipt in state.receipts]

    @property
    def usage(self) -> Usage | None:
        return Usage.total([receipt.usage for receipt in self.receipts if receipt.usage])

    @property
    def cost(self) -> Cost | None:
        """The total, whose `usd` is None if the cost of any run that started is unknown."""
        costs = [one.cost for one in self.receipts if one.layers.command.evidence.started]
        known = [cost.usd for cost in costs if cost and cost.usd is not None]
        if not any(costs):
            return None
        notional = any(cost and cost.notional for cost in costs)
        return Cost(usd=sum(known) if len(known) == len(costs) else None, notional=notional)

    @property
    def exit_code(self) -> int:
        """The code of the gravest failure, or 0."""
        tasks = () if self.is_preview else self.tasks
        failures = [self.failure, *(state.failure for state in tasks if state.selected)]
        codes = [failure.exit_code for failure in failures if failure]
        return max(codes, key=lambda code: self._GRAVITY.get(code, 2), default=0)

    def with_notices(self, *notices: str) -> "Report":
        return evolve(self, notices=(*self.notices, *notices))


class Board:
    """The latest state of a run's tasks. It sends every change to `watch`, as an event."""

    def __init__(self, report: Report, watch: Watch) -> None:
        self._first, self.watch = report, watch
        self._states: dict[str, TaskState] = {}
        self._notices: list[str] = []
        for text in report.notices:
            self.notice(text)
        for state in report.tasks:
            self.put(state)

    def __getitem__(self, task_id: str) -> TaskState:
        return self._states[task_id]

    @property
    def tasks(self) -> list[TaskState]:
        return list(self._states.values())

    def report(self) -> Report:
        """The report as it stands now."""
        report = evolve(self._first, tasks=tuple(self.tasks), notices=tuple(self._notices))
        if report.verifier and report.verifier.status == Status.DONE:
            return evolve(report, verdict=report.verifier.result)
        return report

    def put(self, state: TaskState) -> None:
        self._states[state.id] = state
        self.watch(TaskChanged(state, task=state.id))

    def move(self, task_id: str, status: Status, detail: str = "") -> None:
        self.put(evolve(self[task_id], status=status, detail=detail))

    def note(self, task_id: str, text: str) -> None:
        """Say something about one task, once."""
        state = self[task_id]
        if text not in state.notes:
            self._states[task_id] = evolve(state, notes=(*state.notes, text))
            self.watch(Notice(text, task=task_id))

    def notice(self, text: str) -> None:
        """Say something about the whole run."""
        self._notices.append(text)
        self.watch(Notice(text))

    def add_receipt(self, task_id: str, receipt: Receipt) -> None:
        """Add the receipt of an attempt, in place of an earlier state of it."""
        state, receipt = self[task_id], receipt.model_copy(deep=True)
        others = (one for one in state.receipts if one.id != receipt.id)
        self._states[task_id] = evolve(state, receipts=(*others, receipt))
        if receipt.outcome != "running":
            self.watch(RunFinished(receipt, task=task_id))

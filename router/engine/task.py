"""A task, and the state that it is in."""

from collections.abc import Collection, Mapping
from enum import StrEnum

from attrs import Factory, evolve, field, frozen

from receipts.records import Failure, Source
from receipts.schema import Receipt
from router.system.listed_files import covers as covers

VERIFICATION = "verification"
"""The id of a run's verifying task. There is at most one, and receipts store no id for it."""
INTEGRATION = "integration"
"""The name of the branch and the clone in which tasks are merged."""
RESERVED_IDS = frozenset({VERIFICATION, INTEGRATION})
PROJECT_VARIABLE = "MODELBIND_WORKSPACE"
"""In a check's environment, the absolute path of the project in the task's workspace."""


class TaskKind(StrEnum):
    WORK = "work"
    """It changes the project, and is merged if the build and the tests pass."""
    VERIFY = "verify"
    """It judges the others' work, and gives a verdict. Only its documents are merged."""


@frozen(kw_only=True)
class Check:
    """A shell command that must pass in the task's workspace."""

    command: str
    """It finds the project's folder in the variable `PROJECT_VARIABLE`."""
    step: str = ""
    """The part of the task that it belongs to, such as `Task 2: Add the login route`."""
    skipped: str = ""
    """Why it is not run, if it is not."""


@frozen(kw_only=True)
class Task:
    """One piece of work for one agent. Paths are normalised, and relative to the project."""

    id: str
    agent: str
    kind: TaskKind = TaskKind.WORK
    depends_on: tuple[str, ...] = ()
    after: Mapping[str, str] = Factory(dict)
    """The ids of other tasks that it must follow, each with the reason."""
    files: tuple[str, ...] = ()
    """The files, folders and `*` patterns that it expects to change or delete."""
    deletes: tuple[str, ...] = ()
    """Those of `files` that it expects to delete."""
    checks: tuple[Check, ...] = ()
    leaves_tests_red: bool = False
    """It says that the tests which it adds are meant to fail until later work is done."""
    model: str | None = None
    """A model that overrides the config. A task that has one is never escalated."""
    model_source: Source | None = None
    weight: int = 1
    """Its size beside the others. The head of the heaviest chain of tasks starts first."""
    wave: str = ""
    """A label for people. The order comes from `depends_on`, `after` and `files`."""
    file: str | None = None
    """Where it is defined."""
    sha256: str | None = None
    """The `plan_hash` of `file`. `receipts verify` fails a task that lacks it, or has changed."""
    output: str | None = None
    """The file in which the agent reports on its work."""

    def lists(self, path: str) -> bool:
        return any(covers(entry, path) for entry in self.files)

    def reaches(self, folder: str) -> bool:
        """Whether it lists the folder, or something inside."""
        return self.lists(folder) or any(covers(folder, entry) for entry in self.files)

    def inside(self, folder: str) -> "Task":
        """The task as a repository in that folder sees it."""
        inner = (entry for entry in self.files if entry.startswith(f"{folder}/"))
        # A task that lists files elsewhere is not one that lists none.
        files = (".",) if self.lists(folder) else ("..",) if self.files else ()
        return evolve(self, files=(*files, *(entry.removeprefix(f"{folder}/") for entry in inner)))


class Status(StrEnum):
    WAITING = "waiting"
    READY = "ready"
    # The steps of an attempt, in order.
    PREPARING = "preparing"
    RUNNING = "running"
    COLLECTING = "collecting"
    REVIEWING = "reviewing"
    MERGING = "merging"
    RECORDING = "recording"
    CLEANING = "cleaning"
    HELD = "held"
    """Its work waits, unmerged, for the tasks that are to turn its new tests green."""
    # How a task that was started ends.
    DONE = "done"
    FAILED = "failed"
    PAUSED = "paused"
    INTERRUPTED = "interrupted"
    # Why a task is not started.
    REFUSED = "refused"
    BLOCKED = "blocked"
    NEEDS_PERSON = "needs-person"
    HALTED = "halted"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"


QUEUED = frozenset({Status.WAITING, Status.READY})
COMPLETE = frozenset({Status.DONE, Status.SUPERSEDED})
STUCK = frozenset(
    {
        Status.FAILED,
        Status.PAUSED,
        Status.REFUSED,
        Status.BLOCKED,
        Status.NEEDS_PERSON,
        Status.HALTED,
        Status.SKIPPED,
    }
)
"""A task in one of these states will not be done in this run, and blocks those that wait for it."""


@frozen
class TaskState:
    """A task at one moment of a run. A source sets the first four fields, the engine the rest."""

    task: Task
    status: Status = Status.WAITING
    selected: bool = True
    """This run set out to do it, so its failure is the run's."""
    failure: Failure | None = None
    waits_for: Mapping[str, str] = Factory(dict)
    """The ids of all tasks that it waits for, each with the reason."""
    in_place: bool = False
    """It runs in the user's own checkout, and not in a worktree."""
    escalation: int = 0
    """How far dynamic routing has moved it through its list of models."""
    lane: str = ""
    model: str = ""
    is_external: bool = False
    """A command of the user's does it, so no model is known."""
    command: str = ""
    """In a preview, the command as a shell would take it."""
    detail: str = ""
    """What the engine is doing for it within its present step."""
    notes: tuple[str, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    """One for each attempt that has ended."""
    unkept: tuple[str, ...] = ()
    """Its promises that were not kept or not checked, though the work passed its review."""
    judged: Collection[str] | None = field(default=None, repr=False)
    """For a verifying task, the files that its verdict is about. None means all."""
    result: str | None = None
    """Once it is merged: `passed` or `untested`, or for a verifying task its verdict."""

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def receipt(self) -> Receipt | None:
        """The receipt of the last attempt."""
        return self.receipts[-1] if self.receipts else None

    @property
    def gate(self) -> str | None:
        """How the build and the tests went: `passed`, `failed` or `untested`."""
        return self.receipt.phase.gate if self.receipt and self.receipt.phase else None

    def stopped(self, status: Status, failure: Failure) -> "TaskState":
        return evolve(self, status=status, failure=failure)

"""`TaskSource`: all that the engine needs to know about where its tasks come from."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from attrs import Factory, frozen

from receipts.records import Failure
from router.config.loader import Config
from router.engine.report import Report
from router.engine.task import Check, Task, TaskState, covers
from router.events import Watch
from router.runs.request import Request, Run
from router.system.git import Tree


@frozen(kw_only=True)
class Terms:
    """The source's own words, for the engine's messages."""

    task: str = "task"
    group: str = "batch"
    """What all its tasks together are called."""
    files_key: str = "files"
    """Where a user lists the files that a task changes."""
    deletions_key: str = "files"
    explanations: str = ""
    """Where an agent may explain a promise that it did not keep, if anywhere."""
    remedies: Mapping[str, str] = Factory(dict)
    """By kind of failure that `review` raises, how a person can put the work right."""


class Documents:
    """A source's files in the project. This base class stands for a source that has none.

    Git may not hold them, so the engine copies them into each workspace and back.
    """

    folder: str | None = None
    committed: bool | None = None
    """Whether to commit changes to them. None means unless git ignores the folder."""

    def holds(self, path: str) -> bool:
        return self.folder is not None and covers(self.folder, path)

    def others_among(self, paths: Iterable[str]) -> list[str]:
        return sorted(path for path in paths if not self.holds(path))

    def is_progress(self, path: str) -> bool:
        """Whether only the source writes this file, so that parallel tasks never conflict in it."""
        return False

    def is_shared(self, path: str) -> bool:
        """Whether any task may tick or add lines in this file, so that all such changes merge."""
        return False

    def is_settings(self, path: str) -> bool:
        """Whether this file decides how agents run, so that a task must list it to change it."""
        return False

    def summaries(self, project: Path) -> dict[str, str]:
        """By task, the files in this checkout that say that it is done.

        None of them reaches the user's checkout before the task's work does.
        """
        return {}


@frozen
class Unfinished:
    """What git holds of an earlier run that did not deliver everything."""

    merged: Collection[str] = ()
    """The tasks that it merged."""
    branches: Collection[str] = ()
    uncommitted: Collection[str] = ()
    """The documents in the user's checkout that are in no commit."""


@frozen
class TaskList:
    tasks: Sequence[TaskState]
    notices: Sequence[str] = ()
    verdict: str | None = None
    """An earlier verdict that still holds."""
    target_branch: str | None = None
    """The branch that `prepare_checkout` will switch to."""


@frozen(kw_only=True)
class AgentWork:
    """What an agent has left in its workspace. Paths are relative to `project`."""

    project: Path
    started: float
    """When the agent started, in epoch seconds."""
    committed: Sequence[str]
    """The paths that the task's branch changes."""
    touched: Collection[str]
    """Those, and every file that the agent changed or added and git does not ignore."""
    is_new: Callable[[str], bool]
    """Whether a path was absent when the workspace was made."""


@frozen
class Review:
    """The result of a review that the work passed."""

    task: Task
    """The task as it will be merged. The agent may have changed its hash or its output's name."""
    notes: Sequence[str] = ()
    verdict: str = ""
    """What a verifying task found, in one word. `receipts verify` passes only `passed`."""
    explains: Callable[[str | Check], bool] = lambda _: False
    """Whether the agent has said why it left out this entry of `Task.files`, or this check."""
    judged: Collection[str] | None = None
    """The files that the verdict is about. None means all."""
    rewritten: Mapping[str, bytes] = Factory(dict)
    """Documents to write into the workspace before the merge, by path."""


@frozen(kw_only=True)
class ExternalAgent:
    """A command of the user's that does a task in place of a lane's CLI. They run one at a time."""

    lane: str
    command: str
    run: Callable[[Config, Request, Watch], Awaitable[Run]]


@frozen(kw_only=True)
class ProgressUpdate:
    """How to bring the source's progress files up to date."""

    paths: Sequence[str]
    message: str
    """For the commit."""
    rewrite: Callable[[Mapping[str, bytes]], Mapping[str, bytes]]
    """From the content of some of `paths` to their new content."""


class TaskSource(ABC):
    """Supplies tasks and their prompts. The other methods are optional.

    The engine calls `tasks` before any other method, and again if the checkout changes branch.
    """

    name: str
    """Short, for receipts and messages."""
    key: str
    """Tells this source from any other in the repository. It names the branches and worktrees."""
    location: str
    """Where the tasks are defined, relative to the project. Receipts are grouped by it."""
    title: str = ""
    terms: Terms = Terms()
    documents: Documents = Documents()

    @abstractmethod
    def tasks(self, unfinished: Unfinished) -> TaskList:
        """Every task. The engine forgets work once it is delivered, so mark that as done."""

    @abstractmethod
    def prompt(self, task: Task, retry: str) -> str:
        """`retry` is empty, or tells the agent of an earlier attempt's work and how it ended."""

    def review(self, task: Task, work: AgentWork) -> Review:
        """Raise ModelbindError unless the work may be merged.

        Give it one of the kinds in `retry.REJECTED`, or the task is not tried again.
        """
        return Review(task)

    def verdict_failure(self, task: Task, verdict: str) -> Failure | None:
        """Why a verifying task's verdict fails the run, if it does."""
        return None

    def external_agent(self, task: Task, is_pinned: bool) -> ExternalAgent | None:
        """A command to do the task in place of a lane's CLI. `is_pinned` says it has a model."""
        return None

    def prepare_checkout(self, checkout: Tree) -> str | None:
        """Switch the user's checkout to another branch, if need be, and return a notice of that."""
        return None

    def progress(self, report: Report) -> ProgressUpdate | None:
        """What to record when no more tasks can run."""
        return None

"""The journal: the few facts about an unfinished run that git's own history cannot hold.

It is a folder with one JSON file for each entry, so that parallel tasks never write the same file.
The field names are a stored format: a run that an earlier release left unfinished must resume.
"""

import json
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from attrs import frozen
from pydantic import Field

from receipts.records import Record, Source
from receipts.schema import Process
from receipts.storage.store import write_atomically
from router.engine.workspace.layout import safe_name
from router.errors import BadDataError, FailureKind

VERSION = 1


class JournalEntry(Record):
    NAME: ClassVar[str]
    """Its file's name, which for an entry about one task is followed by the task's id."""

    version: Literal[1] = 1


class Holder(JournalEntry, Process):
    """The process that holds the run's lock. If the lock is free, it was killed."""

    NAME = "holder"


class RunEntry(JournalEntry):
    """A run whose integration branch or task branches still exist."""

    NAME = "run"

    run_id: str
    user_branch: str = Field(alias="home")
    """`HEAD` if that was detached."""
    base: str
    """The commit at which the integration branch began."""
    delivered: str
    """Where the user's branch was when the run last saw or moved it."""
    replaced: list[str] = Field(default=[])
    """Where the integration branch was each time that the user dropped commits from under it."""


class Delivery(JournalEntry):
    """The user's checkout is being moved from one commit to another."""

    NAME = "delivery"

    start: str
    end: str


class RunReceipt(JournalEntry):
    """The receipt which tells `receipts verify` that the last run has not ended well."""

    NAME = "receipt"

    receipt: str


class Taint(JournalEntry):
    """A task's branch holds work that may be another model's. This outlasts the receipt."""

    NAME = "taint"

    receipt: str


class TaskName(Record):
    id: str
    files: list[str] = Field(default=[])
    nested: list[str] = Field(default=[])
    """The paths of the nested repositories that it works in too."""


class WorkspaceEntry(JournalEntry):
    """What is in a task's workspace but is not the agent's work."""

    NAME = "plan"

    foreign: list[str] = Field(default=[])
    """Files that must stay off the task's branch: copied in, or the user's own changes."""
    documents: dict[str, str] = Field(default={}, alias="lent")
    """The hashes of the uncommitted documents, from before the agent started."""
    onto: str | None = None
    """The commit on which the branch began, or with which it last caught up."""

    # For a worktree.
    made_by_setup: list[str] | None = Field(default=None, alias="folders")
    """None until set-up has finished."""
    ready_at: float | None = Field(default=None, alias="ready")
    """When set-up, or the task's checks, last ended. Older files are theirs, but for `written`."""
    written: list[int] = Field(default=[])
    """The inodes of the files that agents had written by then."""

    # For the user's own checkout.
    in_place: TaskName | None = None
    staged: list[str] = Field(default=[])
    """The user's staged paths, which are unstaged while the task runs."""
    index: str | None = None
    """A git tree of the user's index, from which to stage them again."""
    backup_folder: str = Field(default="", alias="copies")
    backed_up: dict[str, str] = Field(default={}, alias="saved")
    """The hashes of the user's uncommitted files that have a copy in `backup_folder`."""
    collected: bool = False
    """The agent's work is committed, so any later change comes from the tests."""


E = TypeVar("E", bound=JournalEntry)


@frozen
class Journal:
    folder: Path

    def read(self, kind: type[E], task_id: str | None = None) -> E | None:
        return _load(kind, self._path(kind, task_id))

    def read_all(self, kind: type[E]) -> list[E]:
        """The entries of this kind for every task."""
        found = (_load(kind, path) for path in self.folder.glob(f"{kind.NAME}-*.json"))
        return [entry for entry in found if entry]

    def write(self, entry: JournalEntry, task_id: str | None = None) -> None:
        # Through `json`, since pydantic cannot write or read a file name that is not UTF-8.
        write_atomically(self._path(type(entry), task_id), json.dumps(entry.model_dump()))

    def drop(self, kind: type[JournalEntry], task_id: str | None = None) -> None:
        self._path(kind, task_id).unlink(missing_ok=True)

    def _path(self, kind: type[JournalEntry], task_id: str | None) -> Path:
        name = kind.NAME if task_id is None else f"{kind.NAME}-{task_id}"
        return self.folder / f"{safe_name(name)}.json"


def _load(kind: type[E], path: Path) -> E | None:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except ValueError:
        raise BadDataError(
            FailureKind.BAD_JOURNAL,
            f"this record of an unfinished run is damaged, or newer than version {VERSION}",
            fix="go on with the modelbind that began the run; or save what you need from the run's "
            "branches and worktrees, remove them, and delete this file",
            where=Source(file=str(path)),
        ) from None

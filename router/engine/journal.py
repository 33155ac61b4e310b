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


class Taint(JournalEntry):
    """A task's branch holds work that may be another model's. This outlasts the receipt."""

    NAME = "taint"

    receipt: str


class TaskName(Record):
    id: str


class WorkspaceEntry(JournalEntry):
    """What is in a task's workspace but is not the agent's work."""

    NAME = "plan"

    foreign: list[str] = Field(default=[])
    """Files that must stay off the task's branch: copied in, or the user's own changes."""
    documents: dict[str, str] = Field(default={}, alias="lent")
    """The hashes of the uncommitted documents, from before the agent started."""

    # For a worktree.
    made_by_setup: list[str] | None = Field(default=None, alias="folders")
    """None until set-up has finished."""
    ready_at: float | None = Field(default=None, alias="ready")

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

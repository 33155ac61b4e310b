"""A workspace: a task's branch, and the checkout in which its agent works on it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import ClassVar

from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.engine.journal import Taint, WorkspaceEntry
from router.engine.task import Task, TaskKind, covers
from router.engine.workspace import documents
from router.engine.workspace.commit import (
    CommitRules,
    added_locally,
    commit_leftovers,
    is_by_product,
    leaked_locally,
    secrets_among,
    withheld_for_credentials,
)
from router.engine.workspace.integration import Integration, Merge
from router.engine.workspace.layout import BRANCHES, safe_name
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError
from router.lanes.credentials import credentials_of
from router.system.files import copy
from router.system.git import Tree

LARGEST_COPY = 32 * 2**20


class Workspace(ABC):
    """Its methods block. What they must remember is in the journal, so a later run knows it too."""

    in_place: ClassVar[bool]

    def __init__(self, config: Config, integration: Integration, task: Task) -> None:
        self.integration, self.repo, self.task = integration, integration.repo, task
        self.branch = self.repo.layout.branch(task.id)
        self._config = config
        self._runs_hooks = not config.settings.workflow.worktree_skip_hooks
        self._commits_documents = integration.commits_documents

    @property
    @abstractmethod
    def tree(self) -> Tree: ...

    @abstractmethod
    def leave(self) -> None:
        """Stop using the checkout, and keep all the work."""

    @abstractmethod
    def return_documents(self, merge: Merge) -> list[str]:
        """Give the user the agent's uncommitted documents, now that it is merged. Returns notes."""

    @abstractmethod
    def _commit_in_submodules(self, foreign: Collection[str]) -> list[str]:
        """Deal with the agent's changes in submodules. Returns notes."""

    @abstractmethod
    def _keep(self, paths: list[str]) -> str:
        """See that files which are not committed survive, and say where they are."""

    def leave_unmerged(self) -> list[str]:
        """Leave after a failure. Returns notes."""
        self.leave()
        return []

    @abstractmethod
    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """`environ` as the agent should have it here."""

    # The branch.

    def exists(self) -> bool:
        return self.repo.checkout.tip(f"refs/heads/{self.branch}") is not None

    def claim_branch(self) -> None:
        """Get ready to go on from the branch. Raises if someone else has it checked out."""
        self.repo.require_not_checked_out(self.branch, but_in=self.tree.root)

    def base(self) -> str:
        """The last commit that the branch shares with the integration branch."""
        return self.tree.git("merge-base", self.integration.tip(), f"refs/heads/{self.branch}")

    def catch_up(self) -> bool:
        """Merge in the tasks that were merged since. False if there is a conflict to resolve."""
        tree = self.tree
        if tree.tip("MERGE_HEAD"):
            return False
        try:
            merge_into(tree, self.integration.branch, self.repo.documents)
        except ModelbindError:
            tree.try_git("merge", "--abort")
            return False
        return True

    def discard(self) -> list[str]:
        """Remove the branch. Its commits must be held elsewhere, or be of no use. Returns notes."""
        self._drop_entry()
        if not self.repo.checked_out_in(self.branch):
            self.repo.checkout.git("update-ref", "-d", f"refs/heads/{self.branch}")
        self.drop_taint()
        return []

    def discard_if_merged(self) -> list[str]:
        is_merged = self.repo.checkout.contains(self.integration.branch, self.branch)
        return self.discard() if is_merged else []

    def set_aside(self, label: str) -> str:
        """Move the work to a branch that no run merges, and return its name."""
        name = f"{BRANCHES}rejected-{safe_name(label)}"
        if not self.repo.checkout.tip(name):  # else we were killed just after this step
            self.repo.checkout.git("branch", "--no-track", name, self.branch)
        self.discard()
        return name

    def taint(self, receipt_id: str) -> None:
        """Mark the work as never to be merged. Unlike a receipt, the mark outlasts `git clean`."""
        self.repo.journal.write(Taint(receipt=receipt_id), self.task.id)

    def tainted_by(self) -> str | None:
        taint = self.repo.journal.read(Taint, self.task.id)
        return taint.receipt if taint else None

    def drop_taint(self) -> None:
        self.repo.journal.drop(Taint, self.task.id)

    # The agent's work.

    def commit_work(self) -> list[str]:
        """Commit what the agent left uncommitted. Returns notes."""
        entry = self._entry()
        self._return_to_branch()
        foreign, made_by_setup = set(entry.foreign), entry.made_by_setup or ()

        def is_foreign(path: str) -> bool:
            was_made = any(covers(folder, path) for folder in made_by_setup)
            is_provided = path in foreign or (was_made and path not in self.task.files)
            return is_provided or not self._may_commit(path)

        notes = self._commit_in_submodules(foreign)
        if withheld := commit_leftovers(self.tree, self.base(), self._rules(), is_foreign):
            notes.append(f"possible secrets, not committed: {self._keep(withheld)}")
        return notes

    def rewrite(self, files: Mapping[str, bytes]) -> list[str]:
        """Write these documents, and commit them as the agent's are. Returns notes."""
        for path, content in files.items():
            write_atomically(self.tree.project / path, content)
        return self.commit_work() if files else []

    def uncommitted(self) -> set[str]:
        """The files that the agent changed or added, and that git neither holds nor ignores."""
        entry, dirty = self._entry(), self.tree.dirty()
        given = (*entry.foreign, *(entry.made_by_setup or ()))
        own = (path for path in dirty if not any(covers(one, path) for one in given))
        return {path for path in own if dirty[path] != "??" or not is_by_product(path)}

    def changes(self) -> tuple[list[str], list[str]]:
        """The paths that the branch changes, and those that it deletes.

        A move counts as a deletion unless the task lists the new path.
        """
        tree, span = self.tree, f"{self.integration.tip()}...refs/heads/{self.branch}"
        fields = iter(tree.fields("diff", "--name-status", "-z", "--find-renames", span, "--"))
        changed, deleted = [], []
        for status in fields:
            changed.append(old := tree.local(next(fields)))
            if status[0] == "R":
                changed.append(tree.local(next(fields)))
            if status == "D" or (status[0] == "R" and not self.task.lists(changed[-1])):
                deleted.append(old)
        return changed, deleted

    def written_documents(self) -> list[str]:
        """The uncommitted documents that the agent wrote."""
        return documents.edited(self.repo, self.tree, self._entry().documents)

    def is_new(self, path: str) -> bool:
        """Whether `path` was absent before the agent started."""
        if path in self._entry().documents:
            return False
        return self.tree.ask("cat-file", "-e", f"{self.base()}:./{path}") is None

    def secrets_in_submodules(self) -> set[str]:
        """Possible secrets in the agent's commits there.

        They are not taken out as others are: a rewritten submodule could name commits that
        nobody has.
        """
        tree, added, leaked = self.tree, set(), set()
        for module, before, after in self._submodule_commits(None):
            if after != before:
                paths = added_locally(tree.submodule(module), after, before)
                added |= {f"{module}/{path}" for path in paths}
                keys = self._rules().credentials
                paths = leaked_locally(tree.submodule(module), after, before, keys)
                leaked |= {f"{module}/{path}" for path in paths}
        return leaked | secrets_among(tree, added, self.task.files)

    def withheld_work(self) -> list[str]:
        """The listed files and the documents that a credential in them has kept uncommitted."""
        foreign = set(self._entry().foreign)

        def is_work(path: str) -> bool:
            is_promised = self.task.lists(path) or self.repo.documents.holds(path)
            return is_promised and self._may_commit(path) and path not in foreign

        return withheld_for_credentials(self.tree, self.base(), self._rules().credentials, is_work)

    def _submodule_commits(self, since: str | None) -> list[tuple[str, str | None, str]]:
        """Each submodule on the branch, with its commit at `since` (or the base) and now."""
        tree = self.tree
        if not (modules := tree.submodules()):
            return []
        since = since or self.base()
        return [
            (module, tree.submodule_commit(module, since), commit)
            for module in modules
            if (commit := tree.submodule_commit(module, self.branch))
        ]

    def _may_commit(self, path: str) -> bool:
        if not self.repo.documents.holds(path):
            return self.task.kind is TaskKind.WORK
        return self._commits_documents and (self.in_place or not self._is_sources_own(path))

    def _is_sources_own(self, path: str) -> bool:
        """Whether this is a progress file that the task does not list."""
        return self.repo.documents.is_progress(path) and path not in self.task.files

    def _rules(self) -> CommitRules:
        message = f"chore({self.task.id}): commit what the agent left uncommitted"
        credentials = credentials_of(self._config)
        return CommitRules(self.task.files, message, self._runs_hooks, credentials)

    def _return_to_branch(self) -> None:
        """Bring the branch along, if the agent went on from it to another."""
        tree = self.tree
        if (found := tree.branch()) == self.branch:
            return
        if not tree.tip("HEAD"):
            raise ModelbindError(FailureKind.GIT, f"{tree.root} is no longer a checkout")
        if not tree.contains("HEAD", self.branch):
            place = found or f"commit {tree.tip('HEAD')}"
            raise ModelbindError(
                FailureKind.WRONG_BRANCH, f"the agent left {self.branch} for {place}"
            )
        tree.git("switch", "--quiet", "--no-track", "--force-create", self.branch)

    def _copy_to(self, folder: Path, path: str) -> None:
        layout = self.repo.layout
        root = layout.root if self.in_place else layout.worktree(self.task.id)
        source = Path(os.path.normpath(layout.project_in(root) / path))
        copy(source, folder / source.relative_to(root))

    # The journal.

    def _find_entry(self) -> WorkspaceEntry | None:
        return self.repo.journal.read(WorkspaceEntry, self.task.id)

    def _entry(self) -> WorkspaceEntry:
        return self._find_entry() or WorkspaceEntry()

    def _write_entry(self, entry: WorkspaceEntry) -> None:
        self.repo.journal.write(entry, self.task.id)

    def _drop_entry(self) -> None:
        self.repo.journal.drop(WorkspaceEntry, self.task.id)

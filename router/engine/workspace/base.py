"""A workspace: a task's branch, and the checkout in which its agent works on it."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from attrs import frozen

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.engine.task import Task, TaskKind
from router.engine.workspace import documents
from router.engine.workspace.commit import (
    CommitRules,
    added_locally,
    by_product_in,
    commit_leftovers,
    leaked_locally,
    secrets_among,
    withheld_for_credentials,
)
from router.engine.workspace.integration import Integration
from router.engine.workspace.merge_commits import Merge
from router.engine.workspace.task_branch import TaskBranch
from router.errors import FailureKind, ModelbindError
from router.lanes.credentials import credentials_of


@frozen
class Snapshot:
    """What was in a workspace, and in no commit, before some commands ran there."""

    dirty: Sequence[Collection[str]] = ()
    """In its own repository, and then in each nested one."""
    written: Collection[int] = ()
    """By inode, since the folder of an ignored file may be renamed."""


class Workspace(TaskBranch):
    """Its methods block. What they must remember is in the journal, so a later run knows it too."""

    in_place: ClassVar[bool]

    def __init__(self, config: Config, integration: Integration, task: Task) -> None:
        super().__init__(config, integration, task)
        self._runs_hooks = not config.settings.workflow.worktree_skip_hooks
        self._commits_documents = integration.commits_documents

    @property
    def project(self) -> Path:
        layout = self.repo.layout
        return layout.project_in(layout.root if self.in_place else layout.worktree(self.task.id))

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
    def unmerged(self, since: float) -> set[str]:
        """The listed files that the agent wrote and no commit holds. It started at `since`."""

    def hand_over_submodules(self, branch: str) -> None:
        """See that the user's submodules have the task's commits, on a branch of that name."""
        return

    def before_commands(self) -> Snapshot:
        """Call this before set-up or checks run, and pass the result to `after_commands`."""
        return Snapshot()

    def after_commands(self, before: Snapshot) -> list[str]:
        """Record what the commands made. Undo their changes to tracked files, and return those."""
        return []

    def leave_unmerged(self) -> list[str]:
        """Leave after a failure. Returns notes."""
        self.leave()
        return []

    @abstractmethod
    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """`environ` as the agent should have it here."""

    def commit_work(self) -> list[str]:
        """Commit what the agent left uncommitted. Returns notes."""
        self._return_to_branch()
        notes = [f"in {at}, {it}" for at, part in self.nested.items() for it in part.commit_work()]
        notes += self._commit_in_submodules(self._entry().foreign)
        rules, is_foreign = self._rules(self.task), self._foreign_files()
        if withheld := commit_leftovers(self.tree, self.base(), rules, is_foreign):
            notes.append(f"possible secrets, not committed: {listed(withheld)}")
        return notes

    def rewrite(self, files: Mapping[str, bytes]) -> list[str]:
        """Write these documents, and commit them as the agent's are. Returns notes."""
        for path, content in files.items():
            write_atomically(self.tree.project / path, content)
        return self.commit_work() if files else []

    def uncommitted(self) -> set[str]:
        """The files that the agent changed or added, and that git neither holds nor ignores."""
        tree, is_given = self.tree, self._given_files()
        dirty = {path: code for path, code in tree.dirty().items() if not is_given(path)}
        own = {p for p in dirty if dirty[p] != "??" or not by_product_in(tree.project, p)}
        return own | {f"{at}/{p}" for at, part in self.nested.items() for p in part.uncommitted()}

    def changes(self) -> tuple[list[str], list[str]]:
        """The paths that the task's commits change, and those that they delete.

        A move counts as a deletion unless the task lists the new path.
        """
        base = self.base()
        spans = [("", self.tree, base, f"refs/heads/{self.branch}")]
        for path, part in self.nested.items():
            spans.append((f"{path}/", part.tree, part.base(), f"refs/heads/{self.branch}"))
        for path, before, after in self._submodule_commits(base):
            if before and before != after and not self.task.lists(path):
                spans.append((f"{path}/", self.tree.submodule(path), before, after))
        changed, deleted = [], []
        for prefix, tree, *span in spans:
            fields = iter(tree.fields("diff", "--name-status", "-z", "--find-renames", *span, "--"))
            for status in fields:
                changed.append(old := prefix + tree.local(next(fields)))
                if status[0] == "R":
                    changed.append(prefix + tree.local(next(fields)))
                if status == "D" or (status[0] == "R" and not self.task.lists(changed[-1])):
                    deleted.append(old)
        return changed, deleted

    def changed_after(self, commit: str) -> set[str]:
        """The paths that commits made on the branch after this one change."""
        names = ("--no-show-signature", "--format=", "--name-only", "-z", "-c", "--no-renames")
        span = ("--ignore-missing", f"refs/heads/{self.branch}", "--not", commit, self.base())
        found = self.repo.checkout.fields("log", *names, *span, "--")
        return {self.repo.checkout.local(path) for path in found if path}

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
                keys = self._credentials
                paths = leaked_locally(tree.submodule(module), after, before, keys)
                leaked |= {f"{module}/{path}" for path in paths}
        return leaked | secrets_among(tree, added, self.task.files)

    def withheld_work(self) -> list[str]:
        """The listed files and the documents that a credential in them has kept uncommitted."""
        foreign = set(self._entry().foreign)

        def is_work(path: str) -> bool:
            is_promised = self.task.lists(path) or self.repo.documents.holds(path)
            return is_promised and self._may_commit(path) and path not in foreign

        inner = [f"{at}/{p}" for at, part in self.nested.items() for p in part.withheld_work()]
        return inner + withheld_for_credentials(self.tree, self.base(), self._credentials, is_work)

    def _commit_in(self, submodules: Iterable[str]) -> list[str]:
        """Commit what the agent left uncommitted in these. Returns notes."""
        withheld = []
        for path in submodules:
            module, rules = self.tree.submodule(path), self._rules(self.task.inside(path))
            withheld += [f"{path}/{name}" for name in commit_leftovers(module, "HEAD", rules)]
        return [f"possible secrets, not committed: {listed(withheld)}"] if withheld else []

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

    def _given_files(self) -> Callable[[str], bool]:
        """Tells the files that were provided, or that set-up made and the task does not list."""
        entry = self._entry()
        provided, made = set(entry.foreign), set(entry.made_by_setup or ())

        def is_given(path: str) -> bool:
            was_made = bool(made) and not made.isdisjoint(map(str, Path(path, "_").parents))
            return path in provided or (was_made and path not in self.task.files)

        return is_given

    def _foreign_files(self) -> Callable[[str], bool]:
        """Tells the files that must stay off the branch."""
        is_given = self._given_files()
        return lambda path: is_given(path) or not self._may_commit(path)

    @cached_property
    def _credentials(self) -> Collection[str]:
        return credentials_of(self._config)

    def _rules(self, task: Task) -> CommitRules:
        message = f"chore({task.id}): commit what the agent left uncommitted"
        return CommitRules(task.files, message, self._runs_hooks, self._credentials)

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

"""A task's branch: what it builds on, how it catches up, and how it is removed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Self

from router.config.loader import Config
from router.engine.journal import Taint, WorkspaceEntry
from router.engine.task import Task
from router.engine.workspace.integration import Commits, Integration
from router.engine.workspace.layout import BRANCHES, safe_name
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.system.git import Tree


class TaskBranch(ABC):
    def __init__(self, config: Config, integration: Integration, task: Task) -> None:
        self.integration, self.repo, self.task = integration, integration.repo, task
        self.branch = self.repo.layout.branch(task.id)
        self._config = config
        self.upstream: str | None = None
        """The commit to build on, if that is more than the integration branch."""

    @cached_property
    def nested(self) -> Mapping[str, Self]:
        """The task's workspaces in the nested repositories, by path."""
        return {
            path: type(self)(self._config, integration, self.task.inside(path))
            for path, integration in self.integration.nested.items()
        }

    def _parts(self) -> list[Self]:
        return [self, *self.nested.values()]

    @property
    @abstractmethod
    def tree(self) -> Tree: ...

    def exists(self) -> bool:
        return self.repo.checkout.tip(f"refs/heads/{self.branch}") is not None

    def claim_branch(self) -> None:
        """Get ready to go on from the branch. Raises if someone else has it checked out."""
        self.repo.require_not_checked_out(self.branch, but_in=self.tree.root)

    def tip(self) -> str:
        return self.repo.checkout.git("rev-parse", f"refs/heads/{self.branch}")

    def build_on(self, commits: Commits) -> None:
        for path, part in {".": self, **self.nested}.items():
            part.upstream = commits[path]

    def base(self) -> str:
        """The commit after which the branch holds only this task's work."""
        checkout, onto = self.repo.checkout, self._entry().onto
        upstream = self.upstream or f"refs/heads/{self.integration.branch}"
        shared = checkout.git("merge-base", upstream, f"refs/heads/{self.branch}")
        return onto if onto and self._holds_more(onto, shared) else shared

    def find_dropped_base(self) -> None:
        """Learn where the branch began, if that was on commits that the user has dropped since."""
        checkout, entry = self.repo.checkout, self._entry()
        ref = f"refs/heads/{self.branch}"
        forks = [checkout.ask("merge-base", old, ref) for old in self.integration.replaced()]
        # The reflog knows of commits that were merged into this branch, and dropped, between runs.
        merged = checkout.ask("merge-base", "--fork-point", self.integration.user_branch, ref)
        own = checkout.git("rev-list", "--first-parent", ref, f"^{self.base()}", "--")
        for fork in (*forks, merged if merged and merged not in own else None):
            if fork and self._holds_more(fork, self.base()):
                entry.onto = fork
                self._write_entry(entry)
        for part in self.nested.values():
            part.find_dropped_base()

    def catch_up(self) -> bool:
        """Bring in the work that was merged since. False if there is a conflict to resolve."""
        results = [part.catch_up() for part in self.nested.values()]
        tree, upstream = self.tree, self.upstream or self.integration.tip()
        if tree.tip("MERGE_HEAD"):
            return False
        try:
            merge_into(tree, upstream, self.repo.documents)
        except ModelbindError:
            tree.try_git("merge", "--abort")
            return False
        entry = self._entry()
        entry.onto = upstream
        self._write_entry(entry)
        return all(results)

    def shed_dropped_commits(self) -> None:
        """Rebase, if a merge would bring back what the user has dropped or a run has set aside."""
        for part in self.nested.values():
            part.shed_dropped_commits()
        tree, base, upstream = self.tree, self.base(), self.upstream or self.integration.tip()
        if not self._holds_more(base, upstream):
            return
        command = ("rebase", "--autostash", "--onto", upstream[:12], base[:12])
        if tree.tip("MERGE_HEAD") or tree.try_git(*command, "--quiet", "--no-verify").returncode:
            tree.try_git("rebase", "--abort")
            raise TryLaterError(
                FailureKind.OTHER_HISTORY,
                f"{self.branch} needs commits that {self.integration.user_branch} has dropped",
                fix=f"delete the branch; or, in {tree.root}, run git {' '.join(command)}",
            )

    def _holds_more(self, commit: str, other: str) -> bool:
        """Whether the branch holds `commit`, and with it work that `other` lacks."""
        checkout = self.repo.checkout
        if commit == other or not checkout.ask(
            "rev-list", "-1", "--no-merges", commit, f"^{other}"
        ):
            return False
        return checkout.contains(f"refs/heads/{self.branch}", commit)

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

    def discard_unmerged(self) -> list[str]:
        """Remove the branch, and keep under a ref any commits that only it has. Returns notes."""
        if (tip := self.tip()) == self.base():
            return self.discard()
        ref = f"refs/{BRANCHES}kept-{safe_name(self.task.id)}-{tip[:8]}"
        self.repo.checkout.git("update-ref", ref, tip)
        return [f"what its last attempt committed is kept as {ref}", *self.discard()]

    def set_aside(self, name: str) -> list[str]:
        """Move the work to a branch of that name, which no run merges. Returns notes."""
        for part in self._parts():
            # It is there already if we were killed just after this step.
            if part.exists() and not part.repo.checkout.tip(name):
                part.repo.checkout.git("branch", "--no-track", name, self.branch)
        note = f"starts afresh; a wrong, unproven or forbidden model's work is on {name}"
        return [note, *self.discard()]

    def taint(self, receipt_id: str) -> None:
        """Mark the work as never to be merged. Unlike a receipt, the mark outlasts `git clean`."""
        self.repo.journal.write(Taint(receipt=receipt_id), self.task.id)

    def tainted_by(self) -> str | None:
        taint = self.repo.journal.read(Taint, self.task.id)
        return taint.receipt if taint else None

    def drop_taint(self) -> None:
        self.repo.journal.drop(Taint, self.task.id)

    # The journal.

    def _find_entry(self) -> WorkspaceEntry | None:
        return self.repo.journal.read(WorkspaceEntry, self.task.id)

    def _entry(self) -> WorkspaceEntry:
        return self._find_entry() or WorkspaceEntry()

    def _write_entry(self, entry: WorkspaceEntry) -> None:
        self.repo.journal.write(entry, self.task.id)

    def _drop_entry(self) -> None:
        self.repo.journal.drop(WorkspaceEntry, self.task.id)

"""A workspace: a task's branch, and the checkout in which its agent works on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from attrs import frozen

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.engine.journal import Taint, WorkspaceEntry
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
from router.engine.workspace.integration import Commits, Integration, Merge
from router.engine.workspace.layout import BRANCHES, safe_name
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.lanes.credentials import credentials_of
from router.system.git import Tree


@frozen
class Snapshot:
    """What was in a workspace, and in no commit, before some commands ran there."""

    dirty: Sequence[Collection[str]] = ()
    """In its own repository, and then in each nested one."""
    written: Collection[int] = ()
    """By inode, since the folder of an ignored file may be renamed."""


class Workspace(ABC):
    """Its methods block. What they must remember is in the journal, so a later run knows it too."""

    in_place: ClassVar[bool]

    def __init__(self, config: Config, integration: Integration, task: Task) -> None:
        self.integration, self.repo, self.task = integration, integration.repo, task
        self.branch = self.repo.layout.branch(task.id)
        self._config = config
        self._runs_hooks = not config.settings.workflow.worktree_skip_hooks
        self._commits_documents = integration.commits_documents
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

    # The branch.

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

    # The agent's work.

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

    # The journal.

    def _find_entry(self) -> WorkspaceEntry | None:
        return self.repo.journal.read(WorkspaceEntry, self.task.id)

    def _entry(self) -> WorkspaceEntry:
        return self._find_entry() or WorkspaceEntry()

    def _write_entry(self, entry: WorkspaceEntry) -> None:
        self.repo.journal.write(entry, self.task.id)

    def _drop_entry(self) -> None:
        self.repo.journal.drop(WorkspaceEntry, self.task.id)

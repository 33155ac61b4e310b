"""The private branch on which tasks are merged, and its delivery to the user's branch.

Moving this branch is the one step that makes a task done. The merge commit's trailers then say
all that a later run needs in order to finish the receipt.

Each nested repository has such a branch too. The methods that take or return `Commits`, and those
that open, deliver and close, work on all of them.
"""

import posixpath
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from attrs import Factory, define

from receipts.storage.store import new_id
from router.engine.journal import RunEntry
from router.engine.source import Unfinished
from router.engine.workspace import documents, merge_commits
from router.engine.workspace.fast_forward import fast_forward, obstacle, undo_partial
from router.engine.workspace.layout import BRANCHES, TASK_TRAILER
from router.engine.workspace.merge_commits import Merge, Work
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.system.files import copy
from router.system.git import Tree

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisection",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

Commits = dict[str, str]
"""A commit for the project's repository, under `.`, and for each nested one, under its path."""


@define
class Integration:
    repo: Repo
    run_id: str
    user_branch: str
    """`HEAD` if that was detached."""
    base: str
    """The commit at which this branch began."""
    nested: dict[str, "Integration"] = Factory(dict)

    @property
    def levels(self) -> dict[str, "Integration"]:
        return {".": self, **self.nested}

    @property
    def branch(self) -> str:
        return self.repo.layout.integration

    @cached_property
    def commits_documents(self) -> bool:
        """Whether changes to the source's documents are committed, and not only copied."""
        known = self.repo.documents
        if known.committed is not None or known.folder is None:
            return known.committed is not False
        return self.repo.checkout.ask("check-ignore", "--quiet", "--no-index", known.folder) is None

    def tip(self) -> str:
        return self.repo.checkout.git("rev-parse", f"refs/heads/{self.branch}")

    def tips(self) -> Commits:
        return {path: level.tip() for path, level in self.levels.items()}

    def open(self) -> None:
        """Make the branch, unless an unfinished run has left it."""
        undo_partial(self.repo)
        checkout, entry = self.repo.checkout, self.repo.journal.read(RunEntry)
        head = checkout.git("rev-parse", "HEAD")
        if not checkout.tip(f"refs/heads/{self.branch}"):
            self.base = head
            self._write_entry(head, replacing=entry.delivered if entry else None)
            self.advance(head, "")
        else:
            self._write_entry(entry.delivered if entry else head)
        for level in self.nested.values():
            level.open()
        self._advance_nested()

    def close(self) -> None:
        """Remove this branch. Call it only once all is delivered and recorded."""
        for level in self.nested.values():
            level.close()
        repo = self.repo
        repo.checkout.git("update-ref", "-d", f"refs/heads/{self.branch}")
        if not repo.branches():
            repo.journal.drop(RunEntry)
        for folder in (repo.layout.worktrees, repo.layout.worktrees.parent):
            with suppress(OSError):
                folder.rmdir()

    def advance(self, commit: str, expected: str) -> None:
        """Move the branch, if it is still at `expected`."""
        self.repo.checkout.git("update-ref", f"refs/heads/{self.branch}", commit, expected)

    # The tasks' merges.

    def parents(self, task_ids: Sequence[str]) -> list[str]:
        """The commits of this branch and of those tasks that have a branch here."""
        names = (f"refs/heads/{self.repo.layout.branch(name)}" for name in task_ids)
        return [self.tip(), *filter(None, map(self.repo.checkout.tip, names))]

    def commit_merges(self, tested: Commits, works: Sequence[Work], result: str) -> list[Merge]:
        """Commit the trees that have passed the tests, as the merges of these tasks."""
        ids, nested = [work.task_id for work in works], []
        for path, level in self.nested.items():
            if tested[path] != level.tip():
                last = merge_commits.make(
                    level.repo, tested[path], level.parents(ids), works, result
                )[-1]
                nested.append((merge_commits.NESTED, f"{last.commit} {path}"))
        tip, *_ = parents = self.parents(ids)
        merges = merge_commits.make(self.repo, tested["."], parents, works, result, nested)
        self.advance(merges[-1].commit, tip)
        self._advance_nested()
        return merges

    def merges(self) -> dict[str, Merge]:
        """The tasks that are merged here, by id, oldest first."""
        # Not those that were delivered, and that the user has dropped since.
        dropped = [f"^{self.delivered()}"] if self._has_dropped() else []
        return merge_commits.read(self.repo, f"{self.base}..refs/heads/{self.branch}", *dropped)

    def unfinished(self) -> Unfinished:
        if not (branches := self.repo.branches()):
            return Unfinished()
        return Unfinished(
            self.merges(), branches, documents.uncommitted(self.repo, self.repo.checkout)
        )

    def unkept(self) -> list[str]:
        """The promises that this source's merged tasks did not keep, in this run or another."""
        search = ("--fixed-strings", f"--grep={TASK_TRAILER}: {self.repo.layout.key}/")
        found = merge_commits.trailers(
            self.repo, merge_commits.UNKEPT, *search, "--reverse", f"refs/heads/{self.branch}"
        )
        return list(dict.fromkeys(found))

    def held_summaries(self) -> list[Path]:
        """The folders of uncommitted summaries whose work is merged here but not delivered."""
        if not (folders := list(documents.held_summaries(self.repo).glob("*"))):
            return []
        merged = {merge.commit for merge in self.merges().values()}
        return [folder for folder in folders if folder.name in merged]

    def _advance_nested(self) -> None:
        """Move the nested branches as the last merge says. A kill may have come in between."""
        for line in (
            merge_commits.trailers(self.repo, merge_commits.NESTED, "-1", self.tip())
            if self.nested
            else ()
        ):
            commit, _, path = line.partition(" ")
            level = self.nested.get(path)
            is_new = level and not self.repo.checkout.contains(self.delivered(), self.tip())
            if level and is_new and level.repo.checkout.contains(commit, level.tip()):
                level.advance(commit, level.tip())

    # The user's branch.

    def is_on_user_branch(self) -> bool:
        return (self.repo.checkout.branch() or "HEAD") == self.user_branch

    def switch_to_user_branch(self, checkout: Tree) -> None:
        target = (
            (self.user_branch,) if self.user_branch != "HEAD" else ("--detach", self.delivered())
        )
        checkout.git("switch", "--quiet", "--no-overwrite-ignore", *target)

    def delivered(self) -> str:
        """The user's commit on which this branch is built."""
        entry = self.repo.journal.read(RunEntry)
        assert entry
        return entry.delivered

    def replaced(self) -> list[str]:
        """Where this branch was each time that the user dropped commits from under it."""
        entry = self.repo.journal.read(RunEntry)
        return entry.replaced if entry else []

    def users_tips(self) -> Commits:
        return {path: level._users_tip() for path, level in self.levels.items()}

    def user_has_moved(self) -> bool:
        return any(level._users_tip() != level.delivered() for level in self.levels.values())

    def has_undelivered(self) -> bool:
        """Work that the user has merged by hand counts, until that combination is tested."""
        levels = self.levels.values()
        return any(it.tip() not in (it.delivered(), it._users_tip()) for it in levels)

    def to_copy(self) -> list[str] | None:
        """If the user has dropped commits, those of ours to repeat without them; else None."""
        if not self._has_dropped():
            return None
        span = (f"{self.delivered()}..{self.tip()}", "--first-parent")
        ours = {merge.commit for merge in merge_commits.read(self.repo, *span).values()}
        rows = self.repo.checkout.git("rev-list", "--reverse", "--parents", *span).splitlines()
        # Any other merge brought in commits of the user's.
        return [row[0] for row in map(str.split, rows) if row[0] in ours or len(row) == 2]

    def changed_paths(self, before: Commits, after: Commits) -> list[str]:
        return [
            posixpath.normpath(posixpath.join(folder, path))
            for folder, level in self.levels.items()
            for path in level.repo.checkout.changed(before[folder], after[folder])
        ]

    def rebuild(self, commits: Commits, users: Commits) -> None:
        """Move the branches to `commits`, which hold the merged work on top of `users`."""
        for path, level in self.levels.items():
            tip, held = level.tip(), documents.held_summaries(level.repo)
            new = merge_commits.read(level.repo, f"{users[path]}..{commits[path]}")
            copied = [
                (held / merge.commit, held / new[name].commit)
                for name, merge in level.merges().items()
                if new.get(name, merge) != merge and (held / merge.commit).is_dir()
            ]
            for old, folder in copied:
                copy(old, folder)
            level._write_entry(level.delivered(), replacing=tip, by=commits[path])
            level.advance(commits[path], tip)
            if not level.repo.checkout.contains(commits[path], level.base):
                level.base = users[path]
            level._write_entry(users[path])
            for old, _ in copied:
                shutil.rmtree(old)

    def deliver(self) -> None:
        """Fast-forward the user's branch, unless that would touch an uncommitted change."""
        if ahead := [level for level in reversed(self.levels.values()) if level._is_ahead()]:
            with self.repo.delivery_lock():
                for level in ahead:
                    level._require_clear_way()
                for level in ahead:
                    level._fast_forward()
        documents.release_summaries(self.repo, self._users_tip())

    def undelivered(self, reason: str) -> TryLaterError:
        if self._has_dropped():
            fix = f"bring back those commits; or, to do the work anew, git branch -D {self.branch}"
        else:
            is_there = self.is_on_user_branch() or self.user_branch == "HEAD"
            switch = "" if is_there else f"git switch {shlex.quote(self.user_branch)} && "
            fix = f"put that right, or do it by hand: {switch}git merge {self.branch}"
        where = f" in {self.repo.layout.inside}" if self.repo.layout.inside else ""
        return TryLaterError(
            FailureKind.NOT_FAST_FORWARD,
            f"the work is on {self.branch}{where}, and cannot go to {self.user_branch}: {reason}",
            fix=f"{fix}, then run the command again",
        )

    def _users_tip(self) -> str:
        """If the user has deleted their branch, or left a detached HEAD, where it last was."""
        checkout = self.repo.checkout
        if self.user_branch != "HEAD":
            return checkout.tip(f"refs/heads/{self.user_branch}") or self.delivered()
        return checkout.git("rev-parse", "HEAD") if self.is_on_user_branch() else self.delivered()

    def _has_dropped(self) -> bool:
        if not self.repo.journal.read(RunEntry):
            return False
        head, known = self._users_tip(), self.delivered()
        return head != known and not self.repo.checkout.contains(head, known)

    def _is_ahead(self) -> bool:
        tip = self.tip()
        return tip != self.delivered() and not self.repo.checkout.contains(self._users_tip(), tip)

    def _require_clear_way(self) -> None:
        if self._users_tip() != self.delivered():
            raise self.undelivered("it has moved again")
        if self.is_on_user_branch():
            if found := obstacle(self.repo.checkout, self.tip()):
                raise self.undelivered(found)
        elif self.user_branch == "HEAD":
            raise self.undelivered("you have left the commit where the run began")

    def _fast_forward(self) -> None:
        tip = self.tip()
        try:
            if self.is_on_user_branch():
                fast_forward(self.repo, tip)
            else:
                self.repo.checkout.git(
                    "fetch", "--quiet", ".", f"{tip}:refs/heads/{self.user_branch}"
                )
        except ModelbindError as error:
            raise self.undelivered(error.failure.message) from None
        self._write_entry(tip)

    def _write_entry(self, delivered: str, replacing: str | None = None, by: str = "") -> None:
        replaced = self.replaced()
        if replacing and not self.repo.checkout.contains(by or delivered, replacing):
            replaced = [*replaced, replacing]
        entry = RunEntry(
            run_id=self.run_id,
            user_branch=self.user_branch,
            base=self.base,
            delivered=delivered,
            replaced=replaced,
        )
        self.repo.journal.write(entry)


def unfinished_run(repo: Repo) -> Integration | None:
    entry = repo.journal.read(RunEntry)
    return Integration(repo, entry.run_id, entry.user_branch, entry.base) if entry else None


def begin(repo: Repo) -> Integration:
    """The unfinished run of this source, or else a new one. Nothing is written yet."""
    checkout = repo.checkout
    user_branch, head = checkout.branch() or "HEAD", checkout.git("rev-parse", "HEAD")
    if user_branch.startswith(BRANCHES) and user_branch.count("/") > 1:
        raise TryLaterError(
            FailureKind.ON_PRIVATE_BRANCH,
            f"the checkout is on {user_branch}, which belongs to a run of modelbind",
            fix=f"run that {repo.terms.group} again to resume it, or switch to your own branch",
        )
    if user_branch == "HEAD":
        require_idle(checkout)
    if checkout.tip(f"refs/heads/{BRANCHES.rstrip('/')}"):
        message = f"your branch modelbind keeps git from making any under {BRANCHES}"
        raise TryLaterError(FailureKind.GIT_BUSY, message, fix="git branch -m modelbind NEW-NAME")
    earlier, branches = unfinished_run(repo), repo.branches()
    if not earlier or not branches:
        return Integration(repo, new_id(), user_branch, head)
    # On the same branch, the work is built anew on what is there now.
    for branch in branches if user_branch == "HEAD" or user_branch != earlier.user_branch else ():
        # Merging it would bring along commits that the user has left on another branch.
        fork = checkout.ask("merge-base", branch, earlier.delivered())
        if fork and not checkout.contains(head, fork):
            raise TryLaterError(
                FailureKind.OTHER_HISTORY,
                f"{branch} began on {earlier.user_branch} at {fork[:10]}, "
                f"which {user_branch} does not contain",
                fix=f"go back to that history; or delete the branch; or, in its workspace, "
                f"run git rebase --onto {head[:10]} {fork[:10]}",
            )
    return Integration(repo, earlier.run_id, user_branch, earlier.base)


def require_idle(checkout: Tree) -> None:
    """Raise if the checkout is in the middle of a rebase, a merge or the like."""
    folder = Path(checkout.git("rev-parse", "--absolute-git-dir"))
    for marker, operation in _OPERATIONS.items():
        if (folder / marker).exists():
            fix = "finish or abort it, and run the command again"
            raise TryLaterError(FailureKind.GIT_BUSY, f"the checkout is in a {operation}", fix=fix)

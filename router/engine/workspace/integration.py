"""The private branch on which tasks are merged, and its delivery to the user's branch.

Moving this branch is the one step that makes a task done. The merge commit's trailers then say
all that a later run needs in order to finish the receipt.
"""

import shlex
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from attrs import define, frozen

from receipts.storage.store import new_id
from router.engine.journal import RunEntry
from router.engine.source import Unfinished
from router.engine.workspace import documents
from router.engine.workspace.layout import BRANCHES, TASK_TRAILER
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, TryLaterError
from router.system.git import Tree

TRAILERS = (TASK_TRAILER, "Modelbind-Receipt", "Modelbind-Gate")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisection",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@frozen
class Merge:
    """A task's merge commit on the integration branch."""

    commit: str
    receipt_id: str
    result: str
    """`passed` or `untested`; for a verifying task, its verdict."""


@define
class Integration:
    repo: Repo
    run_id: str
    user_branch: str
    """`HEAD` if that was detached."""
    base: str
    """The commit at which this branch began."""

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

    def is_on_user_branch(self) -> bool:
        return (self.repo.checkout.branch() or "HEAD") == self.user_branch

    def switch_to_user_branch(self, checkout: Tree) -> None:
        target = (
            (self.user_branch,) if self.user_branch != "HEAD" else ("--detach", self.delivered())
        )
        checkout.git("switch", "--quiet", "--no-overwrite-ignore", *target)

    def merges(self) -> dict[str, Merge]:
        """The tasks that are merged here, by id, oldest first."""
        fields = "%x00".join(f"%(trailers:key={key},valueonly,separator=%x20)" for key in TRAILERS)
        span = f"{self.base}..refs/heads/{self.branch}"
        log = self.repo.checkout.ask("log", "--topo-order", f"--format=%H%x00{fields}", span, "--")
        prefix = f"{self.repo.layout.key}/"
        rows = (line.split("\0") for line in reversed((log or "").splitlines()))
        found: dict[str, Merge] = {}
        for commit, task_id, receipt_id, result in rows:
            if task_id.startswith(prefix):
                found.pop(task_id.removeprefix(prefix), None)
                found[task_id.removeprefix(prefix)] = Merge(commit, receipt_id, result)
        return found

    def unfinished(self) -> Unfinished:
        if not (branches := self.repo.branches()):
            return Unfinished()
        return Unfinished(
            self.merges(), branches, documents.uncommitted(self.repo, self.repo.checkout)
        )

    def open(self) -> bool:
        """Make or fast-forward the branch. False if the user's new commits must be merged in."""
        checkout, head = self.repo.checkout, self.repo.checkout.git("rev-parse", "HEAD")
        tip = checkout.tip(f"refs/heads/{self.branch}")
        if not tip:
            self.base = head
        self._write_entry(head)
        if not tip or checkout.contains(head, tip):
            self.advance(head, tip or "")
            return True
        return checkout.contains(tip, head)

    def advance(self, commit: str, expected: str) -> None:
        """Move the branch, if it is still at `expected`."""
        self.repo.checkout.git("update-ref", f"refs/heads/{self.branch}", commit, expected)

    def commit_merge(
        self, tested: str, parents: list[str], task_id: str, receipt_id: str, result: str
    ) -> Merge:
        """Commit the tree of `tested`, which has passed the tests, as the task's merge."""
        values = (f"{self.repo.layout.key}/{task_id}", receipt_id, result)
        trailers = "\n".join(map(": ".join, zip(TRAILERS, values, strict=True)))
        message = f"chore({task_id}): merge {task_id}\n\n{trailers}\n"
        commit = self.repo.checkout.commit_tree(f"{tested}^{{tree}}", parents, message)
        self.advance(commit, parents[0])
        return Merge(commit, receipt_id, result)

    def deliver(self) -> None:
        """Fast-forward the user's branch. Git refuses rather than touch an uncommitted change."""
        tip, user_branch = (
            self.tip(),
            self.user_branch if self.user_branch == "HEAD" else f"refs/heads/{self.user_branch}",
        )
        if not self.repo.checkout.contains(user_branch, tip):
            with self.repo.delivery_lock():
                self._fast_forward(tip)
        documents.release_summaries(self.repo, user_branch)

    def held_summaries(self) -> list[Path]:
        """The folders of uncommitted summaries whose work is merged here but not delivered."""
        if not (folders := list(documents.held_summaries(self.repo).glob("*"))):
            return []
        merged = {merge.commit for merge in self.merges().values()}
        return [folder for folder in folders if folder.name in merged]

    def _fast_forward(self, tip: str) -> None:
        checkout = self.repo.checkout
        if self.is_on_user_branch():
            flags = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")
            done = checkout.try_git("merge", *flags, tip)
        elif self.user_branch != "HEAD":
            done = checkout.try_git("fetch", "--quiet", ".", f"{tip}:refs/heads/{self.user_branch}")
        else:
            raise self._undelivered("you have left the commit where the run began")
        if done.returncode:
            said = [line for line in done.stderr.splitlines() if not line.startswith("hint:")]
            raise self._undelivered(" ".join(" ".join(said).split()) or "it has moved")
        self._write_entry(tip)

    def close(self) -> None:
        """Remove this branch. Call it only once all is delivered and recorded."""
        repo = self.repo
        repo.checkout.git("update-ref", "-d", f"refs/heads/{self.branch}")
        if not repo.branches():
            repo.journal.drop(RunEntry)
        for folder in (repo.layout.worktrees, repo.layout.worktrees.parent):
            with suppress(OSError):
                folder.rmdir()

    def _undelivered(self, reason: str) -> TryLaterError:
        is_there = self.is_on_user_branch() or self.user_branch == "HEAD"
        switch = "" if is_there else f"git switch {shlex.quote(self.user_branch)} && "
        again = ", then run the command again for the summaries" if self.held_summaries() else ""
        return TryLaterError(
            FailureKind.NOT_FAST_FORWARD,
            f"the work is on {self.branch}, "
            f"but {self.user_branch} cannot be fast-forwarded: {reason}",
            fix=f"{switch}git merge {self.branch}{again}",
        )

    def delivered(self) -> str:
        """Where the user's branch was when this run last saw or moved it."""
        entry = self.repo.journal.read(RunEntry)
        assert entry
        return entry.delivered

    def _write_entry(self, delivered: str) -> None:
        entry = RunEntry(
            run_id=self.run_id, user_branch=self.user_branch, base=self.base, delivered=delivered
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
    for branch in branches:
        # Merging it would bring back commits that the user has dropped, or left on another branch.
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

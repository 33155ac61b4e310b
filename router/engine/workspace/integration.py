"""The private branch on which plans are merged, and its delivery to the user's branch.

Moving this branch is the one step that makes a plan done. The merge commit's trailers then say
all that a later run needs to finish the book-keeping.
"""

import shlex
from contextlib import suppress
from pathlib import Path

from attrs import define, frozen

from receipts.reports.phrases import listed
from receipts.storage.store import new_id
from router.engine.workspace import documents
from router.engine.workspace.layout import BRANCHES, PLAN_TRAILER
from router.engine.workspace.repository import Repo, Tree
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.source import Earlier

TRAILERS = (PLAN_TRAILER, "Modelbind-Receipt", "Modelbind-Gate")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisection",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@frozen
class Landing:
    commit: str
    receipt_id: str
    gate: str
    """For the verifier's report, its verdict."""


@define
class Integration:
    repo: Repo
    run_id: str
    home: str
    """The user's branch, or `HEAD` when that is detached."""
    base: str
    """The commit at which this branch began."""

    @property
    def branch(self) -> str:
        return self.repo.layout.integration

    def tip(self) -> str:
        return self.repo.main.git("rev-parse", f"refs/heads/{self.branch}")

    def is_at_home(self) -> bool:
        return (self.repo.main.branch() or "HEAD") == self.home

    def go_home(self) -> None:
        target = (self.home,) if self.home != "HEAD" else ("--detach", self.delivered())
        self.repo.main.git("switch", "--quiet", "--no-overwrite-ignore", *target)

    def landings(self) -> dict[str, Landing]:
        """The plans that are merged here, by id, oldest first."""
        fields = "%x00".join(f"%(trailers:key={key},valueonly,separator=%x20)" for key in TRAILERS)
        span = f"{self.base}..refs/heads/{self.branch}"
        log = self.repo.main.ask("log", "--topo-order", f"--format=%H%x00{fields}", span, "--")
        prefix = f"{self.repo.layout.key}/"
        rows = (line.split("\0") for line in reversed((log or "").splitlines()))
        found: dict[str, Landing] = {}
        for commit, plan, receipt_id, gate in rows:
            if plan.startswith(prefix):
                found.pop(plan.removeprefix(prefix), None)
                found[plan.removeprefix(prefix)] = Landing(commit, receipt_id, gate)
        return found

    def earlier(self) -> Earlier:
        if not (branches := self.repo.branches()):
            return Earlier()
        return Earlier(self.landings(), branches, documents.uncommitted(self.repo.main))

    def open(self) -> bool:
        """Start the branch at the user's. False if it exists and lacks commits of theirs."""
        main, head = self.repo.main, self.repo.main.git("rev-parse", "HEAD")
        tip = main.tip(f"refs/heads/{self.branch}")
        if not tip:
            self.base = head
        self._write_note(head)
        if not tip or main.contains(head, tip):
            self.advance(head, tip or "")
            return True
        return main.contains(tip, head)

    def advance(self, commit: str, expected: str) -> None:
        self.repo.main.git("update-ref", f"refs/heads/{self.branch}", commit, expected)

    def land(
        self, tree: Tree, parents: list[str], plan: str, receipt_id: str, gate: str
    ) -> Landing:
        """Commit the tree of `tree`'s HEAD, which has passed the gate, as the plan's merge."""
        values = (f"{self.repo.layout.key}/{plan}", receipt_id, gate)
        trailers = "\n".join(map(": ".join, zip(TRAILERS, values, strict=True)))
        message = f"chore({plan}): merge {plan}\n\n{trailers}\n"
        commit = tree.commit_tree("HEAD^{tree}", parents, message)
        self.advance(commit, parents[0])
        return Landing(commit, receipt_id, gate)

    def deliver(self) -> None:
        """Fast-forward the user's branch. Git refuses rather than touch an uncommitted change."""
        tip, home = self.tip(), self.home if self.home == "HEAD" else f"refs/heads/{self.home}"
        if not self.repo.main.contains(home, tip):
            self._fast_forward(tip)
        documents.release(self.repo, home)

    def waiting_summaries(self) -> list[Path]:
        if not (folders := list(documents.waiting_room(self.repo).glob("*"))):
            return []
        merged = {landing.commit for landing in self.landings().values()}
        return [folder for folder in folders if folder.name in merged]

    def _fast_forward(self, tip: str) -> None:
        main = self.repo.main
        if self.is_at_home():
            flags = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")
            done = main.attempt("merge", *flags, tip)
        elif self.home != "HEAD":
            done = main.attempt("fetch", "--quiet", ".", f"{tip}:refs/heads/{self.home}")
        else:
            raise self._undelivered("you have left the commit where the run began")
        if done.returncode:
            said = [line for line in done.stderr.splitlines() if not line.startswith("hint:")]
            raise self._undelivered(" ".join(" ".join(said).split()) or "it has moved")
        self._write_note(tip)

    def close(self) -> None:
        """Forget what is no longer needed. Call it only once all is delivered and recorded."""
        repo = self.repo
        repo.main.git("update-ref", "-d", f"refs/heads/{self.branch}")
        if not repo.branches():
            repo.drop_note("run")
        for folder in (repo.layout.worktrees, repo.layout.worktrees.parent):
            with suppress(OSError):
                folder.rmdir()

    def _undelivered(self, reason: str) -> TryLaterError:
        is_there = self.is_at_home() or self.home == "HEAD"
        switch = "" if is_there else f"git switch {shlex.quote(self.home)} && "
        again = ", then run the command again for the summaries" if self.waiting_summaries() else ""
        return TryLaterError(
            FailureKind.NOT_FAST_FORWARD,
            f"the work is on {self.branch}, but {self.home} cannot be fast-forwarded: {reason}",
            fix=f"{switch}git merge {self.branch}{again}",
        )

    def delivered(self) -> str:
        """Where the user's branch was when this run last saw or moved it."""
        return str((self.repo.read_note("run") or {})["delivered"])

    def _write_note(self, delivered: str) -> None:
        note = {"run_id": self.run_id, "home": self.home, "base": self.base}
        self.repo.write_note("run", note | {"delivered": delivered})


def unfinished_run(repo: Repo) -> Integration | None:
    note = repo.read_note("run")
    return Integration(repo, note["run_id"], note["home"], note["base"]) if note else None


def begin(repo: Repo) -> Integration:
    """The unfinished run of this phase, or else a new one. Nothing is written yet."""
    main = repo.main
    home, head = main.branch() or "HEAD", main.git("rev-parse", "HEAD")
    if home.startswith(BRANCHES) and home.count("/") > 1:
        raise TryLaterError(
            FailureKind.ON_PRIVATE_BRANCH,
            f"the checkout is on {home}, which belongs to a run of modelbind",
            fix="run that phase again to resume it, or switch to your own branch",
        )
    if home == "HEAD":
        require_idle(main)
    if main.tip(f"refs/heads/{BRANCHES.rstrip('/')}"):
        message = f"your branch modelbind keeps git from making any under {BRANCHES}"
        raise TryLaterError(FailureKind.GIT_BUSY, message, fix="git branch -m modelbind NEW-NAME")
    earlier, branches = unfinished_run(repo), repo.branches()
    if not earlier or not branches:
        return Integration(repo, new_id(), home, head)
    for branch in branches:
        # Merging it would bring back commits that the user has dropped, or left on another branch.
        fork = main.ask("merge-base", branch, earlier.delivered())
        if fork and not main.contains(head, fork):
            raise TryLaterError(
                FailureKind.OTHER_HISTORY,
                f"{branch} began on {earlier.home} at {fork[:10]}, which {home} does not contain",
                fix=f"go back to that history; or delete the branch; or, where it is checked out, "
                f"run git rebase --onto {head[:10]} {fork[:10]}",
            )
    return Integration(repo, earlier.run_id, home, earlier.base)


def require_idle(main: Tree) -> None:
    folder = Path(main.git("rev-parse", "--absolute-git-dir"))
    for marker, operation in _OPERATIONS.items():
        if (folder / marker).exists():
            fix = "finish or abort it, and run the command again"
            raise TryLaterError(FailureKind.GIT_BUSY, f"the checkout is in a {operation}", fix=fix)


def merge(tree: Tree, commit: str) -> None:
    """Merge into a HEAD of ours. A conflict is left in the checkout."""
    flags = ("--quiet", "--ff", "--no-edit", "--no-verify", "--no-autostash")
    done = tree.attempt("merge", *flags, commit)
    if done.returncode:
        conflicts = tree.fields("diff", "--name-only", "-z", "--diff-filter=U")
        if not conflicts:
            raise ModelbindError(
                FailureKind.GIT, f"git merge failed: {(done.stderr or done.stdout).strip()}"
            )
        raise ModelbindError(
            FailureKind.CONFLICT, f"it conflicts with merged work in {listed(conflicts)}"
        )

"""What every checkout of a plan's branch can do."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from attrs import evolve

from router.engine.workspace import documents, worktree_files
from router.engine.workspace.commit import Rules, collect, secrets_among, unpublished
from router.engine.workspace.integration import Integration, Landing, merge
from router.engine.workspace.layout import BRANCHES, safe, submodule_paths
from router.engine.workspace.lock import worktree_lock
from router.engine.workspace.repository import Repo, Tree
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.plans import Plan, covers, summaries_in

LARGEST_COPY = 32 * 2**20


class Checkout(ABC):
    """Its note lists the paths that are not the agent's, so that a later run knows them too."""

    def __init__(self, integration: Integration, plan: Plan, rules: Rules) -> None:
        self.integration, self.plan, self.rules = integration, plan, rules

    @property
    def repo(self) -> Repo:
        return self.integration.repo

    @property
    def branch(self) -> str:
        return self.repo.layout.branch(self.plan.id)

    @property
    def note(self) -> dict[str, Any]:
        return self.repo.read_note(f"plan-{self.plan.id}") or {}

    def write_note(self, **note: object) -> None:
        self.repo.write_note(f"plan-{self.plan.id}", note)

    def drop_note(self) -> None:
        self.repo.drop_note(f"plan-{self.plan.id}")

    def taint(self, receipt_id: str) -> None:
        """Mark the work as never to be merged. Unlike a receipt, this outlasts `git clean`."""
        self.repo.write_note(f"taint-{self.plan.id}", {"receipt": receipt_id})

    def drop_taint(self) -> None:
        self.repo.drop_note(f"taint-{self.plan.id}")

    def tainted_by(self) -> str | None:
        return (self.repo.read_note(f"taint-{self.plan.id}") or {}).get("receipt")

    @property
    @abstractmethod
    def tree(self) -> Tree: ...

    @abstractmethod
    def enter(self) -> bool:
        """Check the branch out. True if the place is new, and must be set up."""

    @abstractmethod
    def leave(self) -> None:
        """End a stay, keeping all the work."""

    @abstractmethod
    def hand_over(self, landing: Landing) -> list[str]:
        """Give the user the planning files that git does not carry. Returns notes."""

    def summaries(self) -> dict[str, str]:
        """Those of the phase in this checkout, by plan."""
        project = self.tree.project
        found = summaries_in((project / self.plan.output).parent)
        return {plan: path.relative_to(project).as_posix() for plan, path in found.items()}

    def written_documents(self) -> list[str]:
        return documents.edited(self.tree, self.note.get("lent", {}))

    def exists(self) -> bool:
        return self.repo.main.tip(f"refs/heads/{self.branch}") is not None

    def require_unclaimed(self) -> None:
        with worktree_lock(self.repo):
            ref = f"refs/heads/{self.branch}"
            place = self.repo.main.git("for-each-ref", "--format=%(worktreepath)", ref)
        if place and Path(place).resolve() != self.tree.root:
            raise TryLaterError(
                FailureKind.BRANCH_IN_USE,
                f"{self.branch} is checked out in {place}, which this run does not own",
                fix="commit there, switch it to another branch, and run the command again",
            )

    def base(self) -> str:
        return self.repo.main.git("merge-base", self.repo.layout.integration, self.branch)

    def catch_up(self) -> bool:
        """Merge in what other plans have landed since. False if that needs a hand."""
        tree = self.tree
        if tree.tip("MERGE_HEAD"):
            return False
        try:
            merge(tree, self.repo.layout.integration)
        except ModelbindError:
            tree.attempt("merge", "--abort")
            return False
        return True

    def collect(self) -> list[str]:
        """Commit the agent's leftovers. Returns notes."""
        tree, note = self.tree, self.note
        self._return_to_branch()
        exact, folders = set(note.get("foreign", ())), note.get("folders", ())

        def is_foreign(path: str) -> bool:
            made = any(covers(folder, path) for folder in folders) and path not in self.plan.files
            return made or path in exact or self.rules.is_foreign(path)

        notes = self._collect_submodules(exact)
        withheld = collect(tree, self.base(), evolve(self.rules, is_foreign=is_foreign))
        if withheld:
            notes.append(f"not committed, as a possible secret: {self._keep(withheld)}")
        return notes

    def secrets_in_submodules(self) -> set[str]:
        """Not purged like the others: a rewritten submodule could name commits that nobody has."""
        added = set()
        for module in self._submodules():
            tip, base = (
                self.tree.ask("rev-parse", "--verify", f"{at}:./{module}")
                for at in (self.branch, self.base())
            )
            if tip and tip != base:
                added |= {
                    f"{module}/{path}" for path in unpublished(self.tree.inner(module), tip, base)
                }
        return secrets_among(self.tree, added, self.plan.files)

    def discard(self) -> None:
        """Remove the branch, once its commits are held elsewhere."""
        self.drop_note()
        self.repo.main.git("update-ref", "-d", f"refs/heads/{self.branch}")
        self.drop_taint()

    def discard_if_merged(self) -> None:
        if self.repo.main.contains(self.repo.layout.integration, self.branch):
            self.discard()

    def set_aside(self, label: str) -> str:
        """Move the work to a branch that no run merges."""
        name = f"{BRANCHES}rejected-{safe(label)}"
        if not self.repo.main.tip(name):  # else we were killed just after this step
            self.repo.main.git("branch", "--no-track", name, self.branch)
        self.discard()
        return name

    def _copy_to(self, folder: Path, path: str) -> None:
        source = Path(os.path.normpath(self.tree.project / path))
        worktree_files.copy(source, folder / source.relative_to(self.tree.root))

    def _return_to_branch(self) -> None:
        if (found := self.tree.branch()) == self.branch:
            return
        if not self.tree.tip("HEAD"):
            raise ModelbindError(FailureKind.GIT, f"{self.tree.root} is no longer a checkout")
        if not self.tree.contains("HEAD", self.branch):
            place = found or f"commit {self.tree.tip('HEAD')}"
            raise ModelbindError(
                FailureKind.WRONG_BRANCH, f"the agent left {self.branch} for {place}"
            )
        with worktree_lock(self.repo):
            self.tree.git("switch", "--quiet", "--no-track", "--force-create", self.branch)

    def _submodules(self) -> list[str]:
        paths = map(self.tree.local, submodule_paths(self.tree.root))
        return [path for path in paths if (self.tree.project / path / ".git").exists()]

    @abstractmethod
    def _collect_submodules(self, foreign: set[str]) -> list[str]: ...

    @abstractmethod
    def _keep(self, paths: list[str]) -> str: ...

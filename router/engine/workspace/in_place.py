"""A plan in the user's own checkout."""

import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from attrs import evolve

from receipts.reports.phrases import listed
from router.engine.workspace import documents, worktree_files
from router.engine.workspace.checkout import LARGEST_COPY, Checkout
from router.engine.workspace.commit import collect, is_by_product
from router.engine.workspace.integration import Landing
from router.engine.workspace.layout import safe
from router.engine.workspace.repository import Tree
from router.errors import FailureKind, TryLaterError
from router.gsd.plans import covers, is_planning


class InPlace(Checkout):
    """The user's own checkout, on the plan's branch, so that failed work never reaches theirs."""

    @property
    def tree(self) -> Tree:
        return self.repo.main

    @property
    def parked(self) -> Path:
        """Between two stays, it holds a summary that git does not."""
        return self.repo.notes / "parked" / safe(self.plan.id)

    def overlap(self) -> list[str]:
        """The user's uncommitted files that this plan lists."""
        return [
            path
            for path in self.tree.dirty()
            if self.plan.declares(path) or any(covers(path, entry) for entry in self.plan.files)
        ]

    def enter(self) -> bool:
        tree = self.tree
        self.integration.deliver()
        if not self.integration.is_at_home():
            message = f"the checkout is no longer on {self.integration.home}"
            raise TryLaterError(FailureKind.CHECKOUT_MOVED, message, fix="run the command again")
        if overlap := self.overlap():
            raise dirty_overlap(overlap)
        dirty = self.tree.dirty()
        staged = [path for path, code in dirty.items() if code[0] not in " ?"]
        index = tree.git("write-tree") if staged else None
        plan = {"id": self.plan.id, "output": self.plan.output}
        lent = {p: documents.fingerprint(tree.project / p) for p in documents.uncommitted(tree)}
        copies = self._save({*dirty, *lent})
        self.write_note(
            foreign=sorted(dirty), staged=staged, index=index, in_place=plan, lent=lent, **copies
        )
        # Until we leave, so that the agent's first commit does not take the user's staged files.
        tree.on_paths("reset", "--quiet", "HEAD", paths=staged)
        how = () if self.exists() else ("--no-track", "--create")
        if how:  # any summary is of work that the user has abandoned
            shutil.rmtree(self.parked, ignore_errors=True)
        tree.git("switch", "--quiet", "--no-overwrite-ignore", *how, self.branch)
        self._restore_submodules(dirty)
        self._unpark(tree.project)
        return False

    def leave(self) -> None:
        tree, note = self.tree, self.note
        if not note:
            return
        if tree.branch() == self.branch:
            if not note.get("collected"):
                self.collect()
            # Left lying there, a summary would tell GSD and us that the plan is done.
            new = documents.uncommitted(tree) - note["lent"].keys()
            for summary in new.intersection(self.summaries().values()):
                worktree_files.copy(tree.project / summary, self.parked / summary)
                (tree.project / summary).unlink()
            self.integration.go_home()
        if self.integration.is_at_home():
            self.stow_submodules()
            tree.on_paths("reset", "--quiet", note["index"], paths=note["staged"])
        if not self._disturbed():
            shutil.rmtree(note["copies"], ignore_errors=True)
        self.drop_note()

    def collect(self) -> list[str]:
        before = self.tree.dirty()
        notes = super().collect()
        taken = before.keys() - self.tree.dirty().keys()
        # Nothing tells the agent's edits from those that the user made meanwhile.
        if unlisted := [p for p in taken if not (is_planning(p) or self.plan.declares(p))]:
            notes.append(
                f"committed on {self.branch} as the agent's, though the plan does not list them: "
                f"{listed(unlisted)}"
            )
        if disturbed := self._disturbed():
            notes.append(
                f"files of yours changed during the run, and are not committed: "
                f"{listed(disturbed)}; your earlier versions are in {self.note['copies']}"
            )
        self.write_note(**self.note | {"collected": True})  # what appears later is the tests'
        return notes

    def catch_up(self) -> bool:
        self.write_note(**self.note | {"collected": False})
        return super().catch_up()

    def hand_over(self, landing: Landing) -> list[str]:
        self._unpark(documents.waiting_room(self.repo) / landing.commit)
        return []

    def discard(self) -> None:
        shutil.rmtree(self.parked, ignore_errors=True)
        super().discard()

    def _unpark(self, project: Path) -> None:
        if self.parked.is_dir():
            worktree_files.copy(self.parked, project)
            shutil.rmtree(self.parked)

    def _save(self, paths: set[str]) -> dict[str, object]:
        """Copy the user's uncommitted files, which one `git clean` of the agent's would end."""
        folder, saved = self.repo.notes / "yours" / str(time.time_ns()), {}
        for path in paths:
            file = self.tree.project / path
            if not is_by_product(path) and file.is_file() and file.stat().st_size <= LARGEST_COPY:
                self._copy_to(folder, path)
                saved[path] = documents.fingerprint(file)
        return {"copies": str(folder), "saved": saved}

    def _disturbed(self) -> list[str]:
        """Those that have changed since. A planning file is the agent's to edit, not to delete."""
        now = {p: documents.fingerprint(self.tree.project / p) for p in self.note["saved"]}
        return [
            path
            for path, digest in self.note["saved"].items()
            if now[path] != digest
            and (not is_planning(path) or not now[path] or path.endswith("/config.json"))
        ]

    def stow_submodules(self) -> None:
        """Git leaves a submodule where unmerged work moved it, which would pass for the base."""
        if not self._submodules() or self.tree.contains(self.integration.branch, self.branch):
            return
        for module, home, work in self._pointers():
            inner = self.tree.inner(module)
            if work != home and inner.tip("HEAD") == work:
                inner.git("update-ref", f"refs/heads/{self.branch}", work)
                inner.git("switch", "--quiet", "--detach", home)

    def _restore_submodules(self, foreign: Collection[str]) -> None:
        for module, _, work in self._pointers():
            if module not in foreign and (inner := self.tree.inner(module)).tip("HEAD") != work:
                inner.git("switch", "--quiet", "--detach", work)

    def _pointers(self) -> Iterator[tuple[str, str, str]]:
        """Each submodule, with its commit in HEAD and on the plan's branch."""
        for module in self._submodules():
            if both := self.tree.ask("rev-parse", f"HEAD:./{module}", f"{self.branch}:./{module}"):
                here, there = both.split()
                yield module, here, there

    def _collect_submodules(self, foreign: set[str]) -> list[str]:
        rules = evolve(self.rules, is_foreign=lambda path: False)
        withheld = [
            f"{module}/{path}"
            for module in self._submodules()
            if module not in foreign
            for path in collect(self.tree.inner(module), "HEAD", rules)
        ]
        return [f"not committed, as a possible secret: {listed(withheld)}"] if withheld else []

    def _keep(self, paths: list[str]) -> str:
        return listed(paths)


def dirty_overlap(paths: list[str]) -> TryLaterError:
    return TryLaterError(
        FailureKind.DIRTY_OVERLAP,
        f"it runs in your checkout, and lists files that you have changed: {listed(paths)}",
        fix="commit or stash them, and run the command again",
    )

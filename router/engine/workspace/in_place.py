"""A task in the user's own checkout."""

import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from receipts.reports.phrases import listed
from router.engine.journal import TaskName, WorkspaceEntry
from router.engine.task import covers
from router.engine.workspace import documents
from router.engine.workspace.base import Workspace
from router.engine.workspace.commit import by_product_in, is_repository
from router.engine.workspace.layout import safe_name
from router.engine.workspace.merge_commits import Merge
from router.engine.workspace.provided import provided_settings
from router.errors import FailureKind, TryLaterError
from router.system.files import copy, file_hash, is_huge
from router.system.git import Tree


class InPlace(Workspace):
    """The checkout is switched to the task's branch, so failed work never reaches the user's."""

    in_place = True

    @property
    def tree(self) -> Tree:
        return self.repo.confined(self.repo.checkout)

    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        return environ

    @property
    def _parked(self) -> Path:
        """Keeps the task's uncommitted summary while its branch is not checked out."""
        return self.repo.state / "parked" / safe_name(self.task.id)

    def enter(self) -> None:
        """Back up and unstage the user's changes, then switch to the task's branch."""
        tree = self.tree
        self.integration.deliver()
        dirty = tree.dirty()
        self._require_no_clash(dirty)
        staged = [path for path, code in dirty.items() if code[0] not in " ?"]
        theirs = documents.uncommitted(self.repo, tree)
        backup_folder = self.repo.state / "yours" / str(time.time_ns())
        entry = WorkspaceEntry(
            in_place=TaskName(
                id=self.task.id, files=list(self.task.files), nested=list(self.nested)
            ),
            foreign=sorted(dirty),
            onto=self._entry().onto,
            documents={path: file_hash(tree.project / path) for path in theirs},
            staged=staged,
            index=tree.git("write-tree") if staged else None,
            backup_folder=str(backup_folder),
            backed_up=self._back_up(
                {*dirty, *theirs, *provided_settings(self.repo.checkout)}, backup_folder
            ),
        )
        self._write_entry(entry)
        # So that the agent's first commit does not take the user's staged files.
        tree.on_paths("reset", "--quiet", "HEAD", paths=staged)
        create = () if self.exists() else ("--no-track", "--create")
        if create:  # any parked summary is of work that the user has abandoned
            shutil.rmtree(self._parked, ignore_errors=True)
        tree.git("switch", "--quiet", "--no-overwrite-ignore", *create, self.branch)
        self._check_out_submodules()
        self._unpark(tree.project)
        for part in self.nested.values():
            part.enter()

    def leave(self) -> None:
        """Switch back to the user's branch, and stage what they had staged."""
        tree, entry = self.tree, self._entry()
        if not entry.in_place:
            return
        if tree.branch() == self.branch and not entry.collected:
            self.commit_work()
        for part in self.nested.values():
            part.leave()
        if tree.branch() == self.branch:
            # Left in the checkout, a summary would say that the task is done.
            new = documents.uncommitted(self.repo, tree) - entry.documents.keys()
            for summary in new.intersection(self.repo.documents.summaries(tree.project).values()):
                copy(tree.project / summary, self._parked / summary)
                (tree.project / summary).unlink()
            self.integration.switch_to_user_branch(tree)
        if self.integration.is_on_user_branch():
            self.reset_submodules()
            if entry.index:
                tree.on_paths("reset", "--quiet", entry.index, paths=entry.staged)
        if not self._disturbed(entry):
            shutil.rmtree(entry.backup_folder, ignore_errors=True)
        self._write_entry(WorkspaceEntry(onto=entry.onto))

    def leave_unmerged(self) -> list[str]:
        self.leave()
        note = f"until it is merged, its summary is under {self._parked}"
        return [note] if self._parked.is_dir() else []

    def commit_work(self) -> list[str]:
        if not self._entry().in_place:  # a nested repository that was never entered
            return []
        notes, entry = self._leave_unlisted() + super().commit_work(), self._entry()
        if disturbed := self._disturbed(entry):
            notes.append(
                f"files of yours changed during the run, and are not committed: "
                f"{listed(disturbed)}; your earlier versions are in {entry.backup_folder}"
            )
        self._mark_collected(True)
        return notes

    def unmerged(self, since: float) -> set[str]:
        project = self.repo.layout.project
        named = (file for entry in self.task.files for file in _files_at(project, entry))
        new = {os.path.relpath(f, project) for f in named if f.stat().st_ctime > since}
        new = {path for path in new if not self.repo.documents.holds(path)}
        for folder, part in {".": self, **self.nested}.items() if new else ():
            held = part.tree.fields("ls-files", "-z", "--recurse-submodules")
            new -= {os.path.normpath(f"{folder}/{path}") for path in held}
        return new

    def _leave_unlisted(self) -> list[str]:
        """Take as the user's each uncommitted change that the task does not list. Returns notes.

        Nothing else tells the agent's edits from those that the user made meanwhile.
        """
        entry, task, noun = self._entry(), self.task, self.repo.terms.task
        paths = [p for p in self.uncommitted() if not any(covers(at, p) for at in self.nested)]
        unlisted = [p for p in paths if not (self.repo.documents.holds(p) or task.reaches(p))]
        if not unlisted:
            return []
        if not task.files:
            return [f"taken as the agent's, since the {noun} lists no files: {listed(unlisted)}"]
        entry.foreign += unlisted
        self._write_entry(entry)
        return [f"left uncommitted as yours, since the {noun} does not list: {listed(unlisted)}"]

    def catch_up(self) -> bool:
        self._mark_collected(False)
        has_caught_up = super().catch_up()
        self._check_out_submodules()
        return has_caught_up

    def _check_out_submodules(self) -> None:
        """Neither a switch nor a merge moves them to the commits that the branch names."""
        tree, users = self.tree, self._entry().foreign
        for module, _, commit in self._submodule_commits("HEAD"):
            if module not in users and tree.submodule(module).tip("HEAD") != commit:
                tree.submodule(module).git("switch", "--quiet", "--detach", commit)

    def return_documents(self, merge: Merge) -> list[str]:
        self._unpark(documents.held_summaries(self.repo) / merge.commit)
        return []

    def discard(self) -> list[str]:
        shutil.rmtree(self._parked, ignore_errors=True)
        for part in self.nested.values():
            part.discard()
        return super().discard()

    def reset_submodules(self) -> None:
        """Put back each submodule that unmerged work moved, and keep that work on a branch there.

        Switching branches leaves a submodule as it is, where it would pass for part of the base.
        """
        if not self.tree.submodules() or self.tree.contains(self.integration.branch, self.branch):
            return
        for module, theirs, work in self._submodule_commits("HEAD"):
            submodule = self.tree.submodule(module)
            if theirs and work != theirs and submodule.tip("HEAD") == work:
                submodule.git("update-ref", f"refs/heads/{self.branch}", work)
                submodule.git("switch", "--quiet", "--detach", theirs)

    def _require_no_clash(self, dirty: Mapping[str, str]) -> None:
        if not self.integration.is_on_user_branch():
            message = f"the checkout is no longer on {self.integration.user_branch}"
            raise TryLaterError(FailureKind.CHECKOUT_MOVED, message, fix="run the command again")
        repositories = {p for p in dirty if dirty[p] == "??" and is_repository(self.project / p)}
        if shared := [path for path in dirty.keys() - repositories if self.task.reaches(path)]:
            raise TryLaterError(
                FailureKind.DIRTY_OVERLAP,
                "it runs in your checkout, and lists files that you have changed: "
                f"{listed(shared)}",
                fix="stash, revert or commit them, and run the command again",
            )

    def _mark_collected(self, collected: bool) -> None:
        entry = self._entry()
        entry.collected = collected
        self._write_entry(entry)

    def _unpark(self, project: Path) -> None:
        if self._parked.is_dir():
            copy(self._parked, project)
            shutil.rmtree(self._parked)

    def _back_up(self, paths: set[str], folder: Path) -> dict[str, str]:
        """Copy the user's uncommitted files, which an agent's `git clean` would destroy."""
        hashes = {}
        for path in paths:
            file = self.repo.layout.project / path
            is_small = file.is_file() and not is_huge(file)
            if is_small and not by_product_in(self.repo.layout.project, path):
                copy(file, folder / os.path.relpath(file, self.repo.layout.root))
                hashes[path] = file_hash(file)
        return hashes

    def _disturbed(self, entry: WorkspaceEntry) -> list[str]:
        """The backed-up files that have changed, but for edits to documents that git ignores."""
        known, disturbed = self.repo.documents, []
        for path, before in entry.backed_up.items():
            now = file_hash(self.repo.layout.project / path)
            is_ignored = known.holds(path) and path not in entry.foreign
            is_allowed = now and is_ignored and not known.is_settings(path)
            if now != before and not is_allowed:
                disturbed.append(path)
        return disturbed

    def _commit_in_submodules(self, foreign: Collection[str]) -> list[str]:
        return self._commit_in(path for path in self.tree.submodules() if path not in foreign)


def _files_at(project: Path, entry: str) -> Iterator[Path]:
    path = project / entry
    return (file for file in (path, *(path.rglob("*") if entry != "." else ())) if file.is_file())

"""A task in a private clone of its own."""

import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.engine.journal import WorkspaceEntry
from router.engine.workspace import documents
from router.engine.workspace.base import LARGEST_COPY, Workspace
from router.engine.workspace.branch_sync import sync_branch
from router.engine.workspace.clone import Clone
from router.engine.workspace.commit import holds_credentials, is_by_product
from router.engine.workspace.integration import Merge
from router.engine.workspace.layout import safe_name
from router.engine.workspace.provided import provide_claude_settings
from router.errors import FailureKind, ModelbindError
from router.system.files import file_hash
from router.system.git import Tree

_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
# What a build or a tool would write again.
_REBUILT = re.compile(
    r"(^|/)(_?build|dist|out|target|obj|coverage|htmlcov|\.[^/]+)/"
    r"|\.(py[co]|o|class|log|tsbuildinfo|coverage|\w*cache)$"
)


class Worktree(Workspace):
    in_place = False

    @property
    def clone(self) -> Clone:
        return Clone(self.repo, self.task.id)

    @property
    def tree(self) -> Tree:
        return self.clone.tree

    def activated(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        return self.clone.activated(environ)

    def claim_branch(self) -> None:
        super().claim_branch()
        sync_branch(self.clone)

    def clear_remains(self) -> list[str]:
        """Move aside a clone that cannot be used, if it has files of its own. Returns notes."""
        clone, entry = self.clone, self._entry()
        if entry.made_by_setup is None or not clone.root.exists():
            return []
        if clone.exists():
            if self.exists():
                return []
            # The user has deleted the branch, and so abandoned what was committed.
            if not self.tree.dirty("normal").keys() - {*entry.foreign, *entry.made_by_setup}:
                return self.discard()
        return [f"the files of its earlier workspace are in {clone.move_aside()}"]

    def enter(self) -> bool:
        """Make the clone, or bring it up to date. True if it needs setting up."""
        repo, clone, entry = self.repo, self.clone, self._entry()
        is_new = entry.made_by_setup is None or not clone.exists()
        if is_new:
            self._drop_entry()
            ref = f"refs/heads/{self.branch}"
            if not (start := repo.checkout.tip(ref)):
                repo.checkout.git("update-ref", ref, start := self.integration.tip(), "")
            entry = WorkspaceEntry(foreign=clone.make(start, on_branch=True))
            repo.checkout.git("update-ref", clone.synced, start)
        else:
            clone.refresh()
        tree = self.tree
        entry.foreign += provide_claude_settings(repo.checkout, tree)
        held = self.integration.held_summaries()
        entry.documents = documents.copy_in(repo, tree, entry.documents, held)
        entry.foreign = sorted({*entry.foreign, *entry.documents})
        self._write_entry(entry)
        return is_new

    def mark_ready(self, *, was_set_up: bool) -> None:
        """Record what set-up made and undo what it changed, so that neither counts as work."""
        entry, dirty = self._entry(), self.tree.dirty("normal") if was_set_up else {}
        paths = [path for path in dirty if not self.repo.documents.holds(path)]
        self.tree.on_paths("restore", paths=[path for path in paths if dirty[path] != "??"])
        entry.made_by_setup = [path for path in paths if dirty[path] == "??"]
        entry.ready_at = time.time()
        self._write_entry(entry)

    def leave(self) -> None:
        entry = self._find_entry()
        if entry and entry.made_by_setup is None:  # no agent ever ran here
            self.clone.remove()
            self.discard_if_merged()
        sync_branch(self.clone)

    def catch_up(self) -> bool:
        has_caught_up = super().catch_up()
        sync_branch(self.clone)
        return has_caught_up

    def commit_work(self) -> list[str]:
        """Also copies out the work that git ignores, which would go with the clone."""
        notes, kept = super().commit_work(), []
        sync_branch(self.clone)
        if named := self._listed_ignored_files():
            kept.append(self._keep(named))
        if others := sorted(self._new_ignored_files() - set(named)):
            project = self.tree.project
            size = sum((project / path).stat().st_size for path in others)
            lost = f"{listed(others)}; too large to copy, it goes with the worktree"
            kept.append(self._keep(others) if size <= LARGEST_COPY else lost)
        return notes + [f"not committed, because git ignores it: {which}" for which in kept]

    def return_documents(self, merge: Merge) -> list[str]:
        repo, project, entry = self.repo, self.tree.project, self._find_entry()
        if not entry or not self.clone.exists():
            return []
        paths = [path for path in self.written_documents() if not self._is_sources_own(path)]
        if (summary := repo.documents.summaries(project).get(self.task.id, "")) in paths:
            paths.remove(summary)
            held = documents.held_summaries(repo) / merge.commit / summary
            write_atomically(held, (project / summary).read_bytes())
        return documents.copy_out(repo, project, paths, entry.documents, safe_name(self.task.id))

    def set_aside(self, label: str) -> str:
        if self.clone.exists():
            self._runs_hooks, ran_hooks = False, self._runs_hooks
            with suppress(ModelbindError):
                self.commit_work()  # the user may have edited it since
            self._runs_hooks = ran_hooks
        return super().set_aside(label)

    def discard(self) -> list[str]:
        notes = self._keep_other_refs()
        self._drop_entry()
        self.clone.remove()
        return notes + super().discard()

    def _keep_other_refs(self) -> list[str]:
        if not (refs := self.clone.other_refs()):
            return []
        base = self.repo.checkout.tip(self.integration.branch) or "HEAD"
        known = self.tree.ask("merge-base", base, "HEAD") or "HEAD"
        if holds_credentials(self.tree, known, refs.values(), self._rules().credentials):
            folder = self.clone.move_aside()
            return [f"a stash, tag or other branch holds a credential, so it stays in {folder}"]
        self.clone.keep(refs)
        return [f"its stashes, tags and other branches are kept as {listed(refs)}"]

    def _commit_in_submodules(self, foreign: Collection[str]) -> list[str]:
        if not (modules := self.tree.submodules()):
            return []
        flags = ("--name-only", "-z", "--ignore-submodules=untracked")
        if changed := self.tree.fields("diff", *flags, self.base(), "--", *modules):
            # Commits made there exist in this clone alone, and would go when it does.
            raise ModelbindError(
                FailureKind.UNDECLARED_SUBMODULE,
                f"it changed the submodule {listed(changed)}, "
                f"which the {self.repo.terms.task} does not list",
            )
        return []

    def _keep(self, paths: list[str]) -> str:
        folder = self.repo.state / "withheld" / safe_name(self.task.id)
        for path in paths:
            self._copy_to(folder, path)
        return f"{listed(paths)}; copies are in {folder}"

    def _listed_ignored_files(self) -> list[str]:
        """Ignored files that the task lists by name, where they differ from the user's."""
        tree, theirs = self.tree, self.repo.checkout.project
        written = [
            f":(literal){path}"
            for path in self.task.files
            if not (self.repo.documents.holds(path) or path.startswith(("/", "..")))
            and file_hash(tree.project / path) not in ("", file_hash(theirs / path))
        ]
        return tree.fields(*_IGNORED, "--", *written) if written else []

    def _new_ignored_files(self) -> set[str]:
        """Ignored files that were written since set-up, and that no build would write again."""
        tree, since = self.tree, self._entry().ready_at
        if since is None:
            return set()
        names = filter(self._may_be_work, tree.fields(*_IGNORED, "--directory"))
        tops = [tree.project / name for name in names]
        files = (file for top in tops if not top.is_symlink() for file in (top, *top.rglob("*")))
        # Not the time of modification, which an archive sets back.
        new = (file for file in files if file.is_file() and file.stat().st_ctime > since)
        paths = (file.relative_to(tree.project).as_posix() for file in new)
        return set(filter(self._may_be_work, paths))

    def _may_be_work(self, path: str) -> bool:
        """`path` is a file, or a folder whose name ends with a slash."""
        if self.repo.documents.holds(path) or is_by_product(path):
            return False
        is_listed = self.task.lists(path) or any(one.startswith(path) for one in self.task.files)
        return is_listed or not _REBUILT.search(path)

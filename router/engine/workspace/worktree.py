"""A task in a private clone of its own."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from receipts.reports.phrases import listed
from receipts.storage.store import write_atomically
from router.engine.journal import WorkspaceEntry
from router.engine.task import INTEGRATION
from router.engine.workspace import documents, leftovers
from router.engine.workspace.base import Snapshot, Workspace
from router.engine.workspace.branch_sync import sync_branch
from router.engine.workspace.clone import Clone, update_submodules
from router.engine.workspace.commit import by_product_in, holds_credentials
from router.engine.workspace.layout import safe_name
from router.engine.workspace.merge_commits import Merge
from router.engine.workspace.provided import provide_claude_settings
from router.errors import FailureKind, ModelbindError
from router.system.files import file_hash
from router.system.git import Tree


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

    # Making it.

    def claim_branch(self) -> None:
        super().claim_branch()
        for part in self._parts():
            sync_branch(part.clone)

    def clear_remains(self) -> list[str]:
        """Clear away a clone that cannot be used, and keep its files. Returns notes."""
        clone = self.clone
        if self._entry().made_by_setup is None or not clone.root.exists():
            return []
        if not clone.exists():
            return [f"the files of its earlier workspace are in {clone.move_aside()}"]
        # With no branch, the user has abandoned what was committed.
        return [] if self.exists() else self.discard()

    def enter(self) -> bool:
        """Make the clone, or bring it up to date. True if it needs setting up."""
        is_new = self._entry().made_by_setup is None or not self.clone.exists()
        for part in self._parts():
            part._enter(is_new or (part is not self and not part.clone.exists()))
        return is_new

    def before_commands(self) -> Snapshot:
        is_new = self._entry().made_by_setup is None
        dirty = [set(it._entry().foreign if is_new else it.tree.dirty()) for it in self._parts()]
        return Snapshot(
            dirty, [(self.clone.root / it).lstat().st_ino for it in self._uncommitted()]
        )

    def after_commands(self, before: Snapshot) -> list[str]:
        undone: list[str] = []
        for part, was_dirty in reversed(list(zip(self._parts(), before.dirty, strict=True))):
            tree, entry = part.tree, part._entry()
            dirty = {path: code for path, code in tree.dirty().items() if path not in was_dirty}
            undone += (changed := [path for path, code in dirty.items() if code != "??"])
            tree.on_paths("restore", "--staged", "--worktree", paths=changed)
            made = {by_product_in(tree.project, p) or p for p in dirty if dirty[p] == "??"}
            entry.made_by_setup = sorted({*(entry.made_by_setup or ()), *made})
            entry.written, entry.ready_at = sorted(before.written), time.time()
            part._write_entry(entry)
        return undone

    def _enter(self, is_new: bool) -> None:
        repo, clone, entry = self.repo, self.clone, self._entry()
        has_work = not is_new or self.exists()
        if is_new:
            self._drop_entry()
            ref, onto = f"refs/heads/{self.branch}", entry.onto
            if not (start := repo.checkout.tip(ref)):
                start = onto = self.upstream or self.integration.tip()
                repo.checkout.git("update-ref", ref, start, "")
            entry = WorkspaceEntry(foreign=clone.make(start, on_branch=True), onto=onto)
            repo.checkout.git("update-ref", clone.synced, start)
        else:
            clone.refresh()
        tree = self.tree
        entry.foreign += provide_claude_settings(repo.checkout, tree)
        held = self.integration.held_summaries()
        own = repo.checkout.changed(self.base(), self.tip()) if has_work else ()
        entry.documents = documents.copy_in(repo, tree, entry.documents, held, own)
        entry.foreign = sorted({*entry.foreign, *entry.documents, *self.nested})
        self._write_entry(entry)

    # The agent's work.

    def catch_up(self) -> bool:
        if has_caught_up := super().catch_up():
            update_submodules(self.repo.checkout, self.tree)
        sync_branch(self.clone)
        return has_caught_up

    def commit_work(self) -> list[str]:
        self._adopt_listed_files()
        notes = super().commit_work()
        sync_branch(self.clone)
        return notes

    def _adopt_listed_files(self) -> None:
        """A listed file that set-up made is the agent's once it has written to it."""
        entry = self._entry()
        made = {path: self.project / path for path in entry.made_by_setup or ()}
        listed_files = (path for path in made if self.task.lists(path) and made[path].is_file())
        if own := {p for p in listed_files if made[p].stat().st_ctime > (entry.ready_at or 0)}:
            entry.made_by_setup = sorted(made.keys() - own)
            self._write_entry(entry)

    def unmerged(self, since: float) -> set[str]:
        local = set(map(self.tree.local, self._uncommitted()))
        return {path for path in local if self.task.lists(path)} - set(self._given_documents())

    def _commit_in_submodules(self, foreign: Collection[str]) -> list[str]:
        """Commit in those that the task lists. Raises if it changed any other."""
        tree = self.tree
        if not (modules := tree.submodules()):
            return []
        flags = ("--name-only", "-z", "--ignore-submodules=untracked")
        base = self.base()
        changed = set(map(tree.local, tree.fields("diff", *flags, base, "--", *modules)))
        if unlisted := [path for path in changed if not self.task.reaches(path)]:
            raise ModelbindError(
                FailureKind.UNDECLARED_SUBMODULE,
                f"it changed the submodule {listed(unlisted)}, "
                f"which the {self.repo.terms.task} does not list",
            )
        return self._commit_in(filter(self.task.reaches, modules))

    def hand_over_submodules(self, branch: str) -> None:
        for path, before, after in self._submodule_commits(None):
            module, users = self.tree.submodule(path), self.repo.checkout.submodule(path)
            if after == before:
                continue
            if (users.root / ".git").exists():
                users.fetch_from(module, after)
                users.git("update-ref", f"refs/heads/{branch}", after)
            elif module.git("rev-list", "-1", after, "--not", "--remotes", "--tags"):
                message = f"its commits in the new submodule {path} are on no remote"
                raise ModelbindError(FailureKind.NESTED_REPOSITORY, message)

    # Leaving it.

    def leave(self) -> None:
        entry = self._find_entry()
        for part in reversed(self._parts()):
            if entry and entry.made_by_setup is None:  # no agent ever ran here
                part.clone.remove()
            sync_branch(part.clone)
        if entry and entry.made_by_setup is None:
            self.discard_if_merged()

    def return_documents(self, merge: Merge) -> list[str]:
        repo, project, entry = self.repo, self.tree.project, self._find_entry()
        if not entry or not self.clone.exists():
            return []
        paths = [path for path in self.written_documents() if not self._is_sources_own(path)]
        returned = {path: file_hash(project / path) for path in paths}
        if (summary := repo.documents.summaries(project).get(self.task.id, "")) in paths:
            paths.remove(summary)
            held = documents.held_summaries(repo) / merge.commit / summary
            write_atomically(held, (project / summary).read_bytes())
        notes = documents.copy_out(repo, project, paths, entry.documents, safe_name(self.task.id))
        entry.documents |= returned
        self._write_entry(entry)
        return notes

    def set_aside(self, name: str) -> list[str]:
        if self.clone.exists():
            self._runs_hooks, ran_hooks = False, self._runs_hooks
            with suppress(ModelbindError):
                self.commit_work()  # the user may have edited it since
            self._runs_hooks = ran_hooks
            with suppress(ModelbindError):  # `discard` then keeps the whole clone
                self.hand_over_submodules(name)
        return super().set_aside(name)

    def discard(self) -> list[str]:
        notes = [note for part in self._parts() for note in part._keep_other_refs(self.clone)]
        notes += self._keep_files()
        for part in reversed(self._parts()):
            part._drop_entry()
            part.clone.remove()
            Workspace.discard(part)
        return notes

    def _keep_other_refs(self, whole: Clone) -> list[str]:
        if not self.clone.exists():
            return []
        tree = self.tree
        for path in tree.submodules():
            module, users = tree.submodule(path), self.repo.checkout.submodule(path)
            head = module.tip("HEAD")
            shared = ["HEAD"] if head and (users.root / ".git").exists() and users.tip(head) else []
            if module.ask("rev-list", "-1", "--all", "--not", *shared, "--remotes", "--tags"):
                return [f"{path} has commits that yours lacks, so all is in {whole.move_aside()}"]
        if not (refs := self.clone.other_refs()):
            return []
        base = self.repo.checkout.tip(self.integration.branch) or "HEAD"
        known = tree.ask("merge-base", base, "HEAD") or "HEAD"
        if holds_credentials(tree, known, refs.values(), self._credentials):
            folder = whole.move_aside()
            return [f"a stash, tag or other branch holds a credential, so it stays in {folder}"]
        self.clone.keep(refs)
        return [f"its stashes, tags and other branches are kept as {listed(refs)}"]

    def drop_reproducible_files(self) -> None:
        """Call this just after its merge, before the next one clears what the build has made."""
        root, merged = self.clone.root, self.repo.layout.worktree(INTEGRATION)
        for path in self._uncommitted():
            is_document = self.repo.documents.holds(os.path.relpath(root / path, self.project))
            is_needed = is_document or leftovers.is_cached(root, path)  # its tag marks the others
            if not is_needed and leftovers.is_same(root / path, merged / path):
                (root / path).unlink()

    def _keep_files(self) -> list[str]:
        """Move out every file that is not committed, returned, or known to be reproducible."""
        clone, layout, ready_at = self.clone, self.repo.layout, self._entry().ready_at
        if ready_at is None or not clone.root.exists():
            return []
        tree, given = self.tree, set(self._given_documents())

        def is_needless(path: str) -> bool:
            local = tree.local(path)
            if local in given or (
                leftovers.is_cached(clone.root, path) and local not in self.task.files
            ):
                return True
            return leftovers.is_same(clone.root / path, layout.root / path)

        try:
            paths = [path for path in self._uncommitted() if not is_needless(path)]
            return leftovers.move(clone.root, paths, layout.kept_for(self.task.id, ready_at))
        except (OSError, ModelbindError) as error:
            return [f"its files could not be sorted ({error}), so all are in {clone.move_aside()}"]

    def _uncommitted(self) -> set[str]:
        """The files that were written since set-up and are in no commit, from the clone's root."""
        entry = self._entry()
        if entry.ready_at is None:
            return set()
        trees = [self.tree, *(part.tree for part in self.nested.values() if part.clone.exists())]
        return leftovers.uncommitted_since(trees, entry.ready_at, entry.written)

    def _given_documents(self) -> Iterator[str]:
        """Those that are as they were when they were copied in, or back out."""
        project = self.clone.project
        for path, known in self._entry().documents.items():
            if file_hash(project / path) == known:
                yield path

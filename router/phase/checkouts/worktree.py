"""A plan in a worktree of its own."""

import math
import re
import time
from contextlib import suppress

from msgspec.structs import replace

from router.errors import ModelbindError
from router.phase import documents, worktrees
from router.phase.checkouts.base import LARGEST_COPY, Checkout
from router.phase.collect import is_by_product
from router.phase.integration import Landing
from router.phase.layout import safe
from router.phase.plans import is_planning
from router.phase.repo import Tree, listed
from router.phase.toolchain import activated

_REBUILT = re.compile(
    r"(^|/)(_?build|dist|out|target|obj|coverage|htmlcov|\.[^/]+)/"
    r"|\.(py[co]|o|class|log|tsbuildinfo|coverage|\w*cache)$"
)


class Worktree(Checkout):
    @property
    def tree(self) -> Tree:
        tree = self.repo.worktree(self.plan.id)
        return replace(tree, environ=activated(tree.environ, tree.project))

    def enter(self) -> bool:
        repo, tree, note = self.repo, self.tree, self.note
        is_new = not ("folders" in note and worktrees.is_present(repo, tree))
        if is_new:
            self.drop_note()
            how = ("--no-track", "-b", self.branch, repo.layout.integration)
            included = worktrees.add(repo, tree, *([self.branch] if self.exists() else how))
            note = {"foreign": included, "lent": {}}
        lent = documents.lend(repo.main, tree, note["lent"], self.integration.waiting_summaries())
        self.write_note(**note | {"foreign": sorted({*note["foreign"], *lent}), "lent": lent})
        return is_new

    def mark_ready(self, was_set_up: bool) -> None:
        """Whatever set-up made is not the agent's work."""
        note, folders = self.note, []
        if was_set_up:
            made = self.tree.dirty("normal")
            made = {p: code for p, code in made.items() if not is_planning(p)}
            folders = [path for path, code in made.items() if code == "??"]
            self.tree.on_paths("restore", paths=made.keys() - folders)
        self.write_note(**note, folders=folders, ready=time.time())

    def leave(self) -> None:
        if self.note and "folders" not in self.note:  # no agent ever ran here
            worktrees.remove(self.repo, self.tree)
            self.discard_if_merged()

    def collect(self) -> list[str]:
        notes = super().collect()
        if ignored := self._listed_but_ignored():
            notes.append(f"not committed, because git ignores it: {self._keep(ignored)}")
        if made := self._ignored_output() - set(ignored):
            size = sum((self.tree.project / path).stat().st_size for path in made)
            kept = (
                self._keep(sorted(made))
                if size <= LARGEST_COPY
                else f"{listed(made)}; too large to copy, it goes with the worktree"
            )
            notes.append(f"not committed, because git ignores it: {kept}")
        return notes

    def hand_over(self, landing: Landing) -> list[str]:
        if not self.note or not worktrees.is_present(self.repo, self.tree):
            return []
        paths = [p for p in self.written_documents() if not is_tracking(p) or p in self.plan.files]
        project, lent = self.tree.project, self.note["lent"]
        if (summary := self.summaries().get(self.plan.id, "")) in paths:
            paths.remove(summary)
            room = documents.waiting_room(self.repo) / landing.commit
            documents.put(room / summary, (project / summary).read_bytes())
        return documents.give_back(project, self.repo.main, paths, lent, safe(self.plan.id))

    def set_aside(self, label: str) -> str:
        if worktrees.is_present(self.repo, self.tree):
            self.rules = replace(self.rules, hooks=False)
            with suppress(ModelbindError):
                self.collect()  # the user may have edited it since
        return super().set_aside(label)

    def discard(self) -> None:
        self.drop_note()
        worktrees.remove(self.repo, self.tree)
        super().discard()

    def _listed_but_ignored(self) -> list[str]:
        """Work that the plan asks for, and that would go with the worktree."""
        tree, main = self.tree, self.repo.main
        written = [
            f":(literal){path}"
            for path in self.plan.files
            if not (is_planning(path) or path.startswith(("/", "..")))
            and documents.fingerprint(tree.project / path)
            not in ("", documents.fingerprint(main.project / path))
        ]
        flags = ("-z", "--others", "--ignored", "--exclude-standard")
        return tree.fields("ls-files", *flags, "--", *written) if written else []

    def _may_be_work(self, path: str) -> bool:
        """A folder's name ends with a slash."""
        plan = self.plan
        is_listed = plan.declares(path) or any(entry.startswith(path) for entry in plan.files)
        return not (is_planning(path) or is_by_product(path)) and (
            is_listed or not _REBUILT.search(path)
        )

    def _ignored_output(self) -> set[str]:
        """The ignored files that the agent wrote, but for what a build would write again."""
        tree, since = self.tree, self.note.get("ready", math.inf)
        flags = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        tops = [
            tree.project / top for top in tree.fields("ls-files", *flags) if self._may_be_work(top)
        ]
        tops = [top for top in tops if not top.is_symlink()]
        files = (file for top in tops for file in (top, *top.rglob("*")) if file.is_file())
        paths = (
            file.relative_to(tree.project).as_posix()
            for file in files
            if file.stat().st_ctime > since
        )
        return set(filter(self._may_be_work, paths))

    def _collect_submodules(self, foreign: set[str]) -> list[str]:
        if not (modules := self._submodules()):
            return []
        flags = ("--name-only", "-z", "--ignore-submodules=untracked")
        if changed := self.tree.fields("diff", *flags, self.base(), "--", *modules):
            # Commits made there exist in this worktree alone, and would go when it does.
            raise ModelbindError(
                "undeclared-submodule",
                f"it changed the submodule {listed(changed)}, which the plan does not list",
            )
        return []

    def _keep(self, paths: list[str]) -> str:
        folder = self.repo.notes / "withheld" / safe(self.plan.id)
        for path in paths:
            self._copy_to(folder, path)
        return f"{listed(paths)}; copies are in {folder}"


def is_tracking(path: str) -> bool:
    """Progress has one writer, so that parallel plans never conflict over it."""
    return is_planning(path) and path.endswith(("/STATE.md", "/ROADMAP.md"))

"""A plan in a worktree of its own."""

import math
import re
import time
from contextlib import suppress

from attrs import evolve

from receipts.reports.phrases import listed
from router.engine.workspace import documents, worktree_files
from router.engine.workspace.checkout import LARGEST_COPY, Checkout
from router.engine.workspace.commit import is_by_product
from router.engine.workspace.documents import fingerprint
from router.engine.workspace.integration import Landing
from router.engine.workspace.layout import safe
from router.engine.workspace.repository import Tree
from router.engine.workspace.toolchain import activated
from router.errors import FailureKind, ModelbindError
from router.gsd.plans import Plan, is_planning

_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
# What a build or a tool would write again.
_REBUILT = re.compile(
    r"(^|/)(_?build|dist|out|target|obj|coverage|htmlcov|\.[^/]+)/"
    r"|\.(py[co]|o|class|log|tsbuildinfo|coverage|\w*cache)$"
)


def named_by(plan: Plan, tree: Tree, main: Tree) -> list[str]:
    """The files that the plan names one by one, where they differ from the user's."""
    written = [
        f":(literal){path}"
        for path in plan.files
        if not (is_planning(path) or path.startswith(("/", "..")))
        and fingerprint(tree.project / path) not in ("", fingerprint(main.project / path))
    ]
    return tree.fields(*_IGNORED, "--", *written) if written else []


def written_since(moment: float, plan: Plan, tree: Tree) -> set[str]:
    def may_be_work(path: str) -> bool:
        """A folder's name ends with a slash."""
        if is_planning(path) or is_by_product(path):
            return False
        is_listed = plan.declares(path) or any(entry.startswith(path) for entry in plan.files)
        return is_listed or not _REBUILT.search(path)

    tops = (
        tree.project / top for top in filter(may_be_work, tree.fields(*_IGNORED, "--directory"))
    )
    files = (file for top in tops if not top.is_symlink() for file in (top, *top.rglob("*")))
    # Not the time of modification, which an archive sets back.
    new = (file for file in files if file.is_file() and file.stat().st_ctime > moment)
    return set(filter(may_be_work, (file.relative_to(tree.project).as_posix() for file in new)))


class Worktree(Checkout):
    @property
    def tree(self) -> Tree:
        tree = self.repo.worktree(self.plan.id)
        return evolve(tree, environ=activated(tree.environ, tree.project))

    def enter(self) -> bool:
        repo, tree, note = self.repo, self.tree, self.note
        is_new = not ("folders" in note and worktree_files.is_present(repo, tree))
        if is_new:
            self.drop_note()
            how = ("--no-track", "-b", self.branch, repo.layout.integration)
            included = worktree_files.add(repo, tree, *([self.branch] if self.exists() else how))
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
            worktree_files.remove(self.repo, self.tree)
            self.discard_if_merged()

    def collect(self) -> list[str]:
        notes, tree, kept = super().collect(), self.tree, []
        if named := named_by(self.plan, tree, self.repo.main):
            kept.append(self._keep(named))
        since = self.note.get("ready", math.inf)
        if others := sorted(written_since(since, self.plan, tree) - set(named)):
            fits = sum((tree.project / path).stat().st_size for path in others) <= LARGEST_COPY
            lost = f"{listed(others)}; too large to copy, it goes with the worktree"
            kept.append(self._keep(others) if fits else lost)
        return notes + [f"not committed, because git ignores it: {which}" for which in kept]

    def hand_over(self, landing: Landing) -> list[str]:
        if not self.note or not worktree_files.is_present(self.repo, self.tree):
            return []
        paths = [p for p in self.written_documents() if not is_tracking(p) or p in self.plan.files]
        project, lent = self.tree.project, self.note["lent"]
        if (summary := self.summaries().get(self.plan.id, "")) in paths:
            paths.remove(summary)
            room = documents.waiting_room(self.repo) / landing.commit
            documents.put(room / summary, (project / summary).read_bytes())
        return documents.give_back(project, self.repo.main, paths, lent, safe(self.plan.id))

    def set_aside(self, label: str) -> str:
        if worktree_files.is_present(self.repo, self.tree):
            self.rules = evolve(self.rules, hooks=False)
            with suppress(ModelbindError):
                self.collect()  # the user may have edited it since
        return super().set_aside(label)

    def discard(self) -> None:
        self.drop_note()
        worktree_files.remove(self.repo, self.tree)
        super().discard()

    def _collect_submodules(self, foreign: set[str]) -> list[str]:
        if not (modules := self._submodules()):
            return []
        flags = ("--name-only", "-z", "--ignore-submodules=untracked")
        if changed := self.tree.fields("diff", *flags, self.base(), "--", *modules):
            # Commits made there exist in this worktree alone, and would go when it does.
            raise ModelbindError(
                FailureKind.UNDECLARED_SUBMODULE,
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

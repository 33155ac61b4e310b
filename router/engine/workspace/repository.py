"""The repository that a run works in, and the worktrees that it adds. It touches no others."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from attrs import evolve, frozen
from filelock import FileLock

from receipts.reports.phrases import listed
from router.config.loader import Config
from router.engine.journal import Journal
from router.engine.source import Documents, TaskSource, Terms
from router.engine.task import QUEUED, TaskState
from router.engine.workspace.layout import Layout, layout_of
from router.errors import FailureKind, UsageError
from router.lanes.prompt import RULE_FILES
from router.system.files import copy, short_hash
from router.system.git import Tree, submodule_paths

# A copy of one of these would still point into the user's checkout. Set-up makes them anew.
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})
_IDENTITY = {"NAME": "modelbind", "EMAIL": "modelbind@localhost"}


@frozen(kw_only=True)
class Repo:
    layout: Layout
    checkout: Tree
    """The user's own."""
    git_dir: Path
    """The one that all worktrees share."""
    documents: Documents
    terms: Terms

    @property
    def state(self) -> Path:
        """The folder for this source's journal, lock and saved files."""
        return self.git_dir / "modelbind" / self.layout.key

    @property
    def journal(self) -> Journal:
        return Journal(self.state)

    @property
    def marker(self) -> str:
        """Marks every process that any run of this source starts, so that the next can end it."""
        return f"phase-{short_hash(str(self.state))}"

    def branches(self) -> list[str]:
        """The integration branch and the tasks' branches, where they exist."""
        folder = f"refs/heads/{self.layout.integration.rpartition('/')[0]}/"
        return self.checkout.git(
            "for-each-ref", "--format=%(refname:lstrip=2)", folder
        ).splitlines()

    def checkout_notices(self, tasks: Iterable[TaskState]) -> list[str]:
        """What running these tasks means for the user's own edits."""
        queued = [state for state in tasks if state.status in QUEUED]
        notices = []
        if any(state.in_place for state in queued):
            notices.append(
                "agents will work in your checkout, so leave it alone until the run ends"
            )
        if not all(state.in_place for state in queued):
            unseen = [
                path for path in self.checkout.dirty("normal") if not self.documents.holds(path)
            ]
            if unseen:
                notices.append(
                    f"the agents will not see your uncommitted changes: {listed(unseen)}"
                )
        return notices

    def worktree(self, name: str) -> Tree:
        root = self.layout.worktree(name)
        return evolve(self.checkout, root=root, project=self.layout.project_in(root))

    def add_worktree(self, tree: Tree, commit: str, *flags: str) -> list[str]:
        """Make the worktree anew, and return the ignored files that were copied into it."""
        self.remove_worktree(tree)
        with self.worktree_lock():
            self.checkout.git("worktree", "add", "--quiet", *flags, str(tree.root), commit)
        tree.project.mkdir(parents=True, exist_ok=True)
        update_submodules(self.checkout, tree)
        # The project's rules hold whether or not they are committed.
        rules = [
            name
            for name in RULE_FILES
            if (self.checkout.project / name).is_file() and not os.path.lexists(tree.project / name)
        ]
        copied = self._included_files() + rules
        for path in copied:
            copy(self.checkout.project / path, tree.project / path)
        return copied

    def remove_worktree(self, tree: Tree) -> None:
        if tree.root not in self.registered_worktrees():
            if tree.root.exists():  # from an earlier clone at the same path: git has no copy of it
                tree.root.rename(f"{tree.root}.orphan-{time.time_ns()}")
            return
        shutil.rmtree(tree.root, ignore_errors=True)  # the slow part, so outside the lock
        with self.worktree_lock():
            self.checkout.git("worktree", "remove", "--force", "--force", str(tree.root))

    def has_worktree(self, tree: Tree) -> bool:
        return (tree.root / ".git").is_file() and tree.root in self.registered_worktrees()

    def registered_worktrees(self) -> dict[Path, Path]:
        """Git's folder for each worktree, by its root. Asking git would race with an addition."""
        found = {}
        for link in self.git_dir.glob("worktrees/*/gitdir"):
            with suppress(FileNotFoundError):
                target = link.parent / link.read_text(errors="surrogateescape").strip()
                found[target.resolve().parent] = link.parent
        return found

    def worktree_lock(self) -> AbstractContextManager[object]:
        """Hold this while git lists the worktrees, since it fails on one that is half made."""
        return FileLock(self.state.parent / "worktrees.lock").acquire(poll_interval=0.005)

    def delivery_lock(self) -> AbstractContextManager[object]:
        """Hold this to move the user's branch. Of two merges at once, one would spoil the index."""
        return FileLock(self.state.parent / "delivery.lock").acquire(poll_interval=0.005)

    def _included_files(self) -> list[str]:
        """The files that `.worktreeinclude` names and git ignores."""
        checkout, found = self.checkout, []
        for folder in dict.fromkeys((checkout.root, checkout.project)):
            if (folder / ".worktreeinclude").is_file():
                flags = ("-z", "--others", "--ignored", "--exclude-per-directory=.worktreeinclude")
                found += checkout.top().fields("ls-files", *flags, "--", str(folder))
        never = DEPENDENCY_FOLDERS | {".modelbind"}
        named = {checkout.local(path) for path in found if never.isdisjoint(path.split("/"))}
        return sorted(named - checkout.dirty().keys()) if named else []


def open_repo(config: Config, source: TaskSource) -> Repo:
    layout = layout_of(config, source.key)
    checkout = Tree(layout.root, layout.project, config.environ)
    found = checkout.try_git("rev-parse", "--git-common-dir", "--verify", "HEAD")
    if found.returncode:
        raise UsageError(
            FailureKind.NO_REPOSITORY,
            f"{layout.project} needs a git repository with a commit: {found.stderr.strip()}",
            fix="git init && git add . && git commit -m 'First commit'",
        )
    if checkout.ask("var", "GIT_COMMITTER_IDENT") is None:  # as on a fresh CI runner
        roles = ("AUTHOR", "COMMITTER")
        identity = {f"GIT_{role}_{key}": v for role in roles for key, v in _IDENTITY.items()}
        checkout = evolve(checkout, environ={**identity, **checkout.environ})
    git_dir = (layout.project / found.stdout.splitlines()[0]).resolve()
    return Repo(
        layout=layout,
        checkout=checkout,
        git_dir=git_dir,
        documents=source.documents,
        terms=source.terms,
    )


def update_submodules(source: Tree, tree: Tree) -> None:
    """Check out a worktree's submodules from the user's own copies, which hold unpushed commits."""
    source, tree = source.top(), tree.top()
    if not submodule_paths(tree.root):
        return
    found = tree.fields("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
    for key, path in (entry.split("\n", 1) for entry in found):
        if (source.root / path / ".git").exists():
            url = f"{key.removesuffix('.path')}.url={source.root / path}"
            local = ("-c", url, "-c", "protocol.file.allow=always")
            tree.git(*local, "submodule", "--quiet", "update", "--init", "--checkout", "--", path)
            update_submodules(source.submodule(path), tree.submodule(path))

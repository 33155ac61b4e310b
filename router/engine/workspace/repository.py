"""The repository that a run works in."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from attrs import Factory, evolve, frozen
from filelock import FileLock

from receipts.reports.phrases import listed
from router.config.loader import Config
from router.engine.journal import Journal
from router.engine.source import Documents, TaskSource, Terms
from router.engine.task import QUEUED, Task, TaskState, covers
from router.engine.workspace.layout import Layout, layout_of
from router.errors import FailureKind, TryLaterError, UsageError
from router.runs.confine import area_of, confine
from router.system.files import real, short_hash
from router.system.git import Tree, fallback_identity, git_dirs, submodule_paths


@frozen(kw_only=True)
class Repo:
    config: Config
    layout: Layout
    checkout: Tree
    """The user's own."""
    git_dir: Path
    """The common one, if the user's checkout is a linked worktree."""
    identity: Mapping[str, str]
    """Variables that name a committer, where git knows none."""
    documents: Documents
    terms: Terms
    nested: Mapping[str, "Repo"] = Factory(dict)
    """By path, the repositories inside the project in which tasks work."""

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

    def with_nested(self, tasks: Iterable[Task]) -> "Repo":
        """Add those that `sub_repos` names or that hold a listed file. No submodule is one."""
        project, checkout = self.layout.project, self.checkout
        listed_in = (at for task in tasks for path in task.files for at in Path(path, "_").parents)
        paths = {
            os.path.normpath(path)
            for path in (*self.config.settings.sub_repos, *map(str, listed_in))
        }
        taken, nested = list(map(checkout.local, submodule_paths(self.layout.root))), {}
        for path in sorted(paths):
            root = project / path
            is_inside = (
                real(root) == root and project in root.parents and ".." not in Path(path).parts
            )
            if not (is_inside and (folders := git_dirs(root))):
                continue
            is_tracked = set(checkout.fields("ls-files", "-z", "--", f":(literal){path}")) - {path}
            if is_tracked or any(covers(other, path) for other in taken):
                continue
            inside = root.relative_to(self.layout.root).as_posix()
            layout = evolve(self.layout, project=root, root=root, inside=inside)
            nested[path] = evolve(
                self,
                layout=layout,
                checkout=checkout.submodule(path),
                git_dir=folders[-1],
                documents=Documents(),
                nested={},
            )
            taken.append(path)
        return evolve(self, nested=nested)

    def checkout_notices(self, tasks: Iterable[TaskState]) -> list[str]:
        """What running these tasks means for the user's own edits."""
        queued = [state for state in tasks if state.status in QUEUED]
        notices = []
        if any(state.in_place for state in queued):
            notices.append(
                "agents will work in your checkout, so leave it alone until the run ends"
            )
        if not all(state.in_place for state in queued):
            dirty = self.checkout.dirty("normal").keys() - self.nested.keys()
            unseen = [path for path in dirty if not self.documents.holds(path)]
            for folder, repo in self.nested.items():
                unseen += [f"{folder}/{path}" for path in repo.checkout.dirty("normal")]
            if unseen:
                notices.append(
                    f"the agents will not see your uncommitted changes: {listed(unseen)}"
                )
        return notices

    def confined(self, tree: Tree, *, read_only: bool = False) -> Tree:
        """`tree`, with git and all that it runs able to write only in that checkout."""
        found = confine(self.config, area_of(self.config, tree.root, read_only=read_only))
        return evolve(tree, prefix=found.prefix, environ={**tree.environ, **found.env})

    def checked_out_in(self, branch: str) -> Path | None:
        """Which of the user's checkouts is on the branch."""
        place = self.checkout.git(
            "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"
        )
        return Path(place).resolve() if place else None

    def require_not_checked_out(self, branch: str, *, but_in: Path | None = None) -> None:
        if (place := self.checked_out_in(branch)) not in (None, but_in):
            raise TryLaterError(
                FailureKind.BRANCH_IN_USE,
                f"{branch} is checked out in {place}, which this run does not own",
                fix="commit there, switch it to another branch, and run the command again",
            )

    def delivery_lock(self) -> AbstractContextManager[object]:
        """Hold this to move the user's branch. Of two merges at once, one would spoil the index."""
        return FileLock(self.state.parent / "delivery.lock").acquire(poll_interval=0.005)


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
    identity = fallback_identity(layout.project, config.environ)
    checkout = evolve(checkout, environ={**checkout.environ, **identity})
    git_dir = (layout.project / found.stdout.splitlines()[0]).resolve()
    return Repo(
        config=config,
        identity=identity,
        layout=layout,
        checkout=checkout,
        git_dir=git_dir,
        documents=source.documents,
        terms=source.terms,
    )

"""Rule 5: combine work in a private clone, and keep exactly the tree that passed the tests."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence

from attrs import frozen

from receipts.reports.phrases import listed
from receipts.storage.store import time_of
from router.config.loader import Config
from router.engine.promises import Unkept, describe, unkept_check
from router.engine.task import INTEGRATION, Task, TaskKind, covers
from router.engine.workspace.build_and_test import BuildAndTest, Result
from router.engine.workspace.clone import Clone, update_submodules
from router.engine.workspace.commit import by_product_in, is_repository
from router.engine.workspace.integration import Commits, Integration
from router.engine.workspace.leftovers import is_cached
from router.engine.workspace.merge_commits import Merge, Work
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.system.cancellation import in_thread
from router.system.git import Tree


class FailedCheckError(ModelbindError):
    """A task's deferred check still fails, though the tests now pass."""

    def __init__(self, task_id: str, unkept: Unkept) -> None:
        super().__init__(FailureKind.UNKEPT_PROMISE, describe([unkept]))
        self.task_id = task_id


@frozen
class Followed:
    """The result of building the merged work on the user's new commits."""

    result: Result | None
    """None if there was nothing to test."""
    changed: Sequence[str]
    """The paths that the user changed."""


class Merger:
    def __init__(
        self,
        config: Config,
        integration: Integration,
        notify: Callable[[str], None],
        *,
        allow_failing_base: bool,
    ) -> None:
        self._integration, self._repo, self._notify = integration, integration.repo, notify
        self.clone = clone = Clone(self._repo, INTEGRATION)
        self._has_clone = False
        self.turn = asyncio.Lock()
        self._in_place = in_place = not config.settings.workflow.use_worktrees
        # Those who run tasks in their checkout may have tests that pass nowhere else.
        self._in_clone = BuildAndTest(
            config, self._repo, clone, notify, allow_failing=allow_failing_base or in_place
        )
        self._in_checkout = BuildAndTest(
            config, self._repo, None, notify, allow_failing=allow_failing_base
        )

    def clone_at(self, commit: str) -> Tree:
        """The private clone, with the commit of that id checked out."""
        self._check_out(self._integration.tips() | {".": commit})
        return self.clone.tree

    def close(self) -> None:
        for clone in reversed(self.clone.with_nested):
            clone.remove()
        self._has_clone = False

    async def test_base(self) -> None:
        """Raises unless the tree on which the tasks start passes, or is allowed to fail."""
        if self._in_place:
            await in_thread(self._integration.deliver)
            await self._in_checkout.run()
        else:
            await self._learn_base(self._integration.tips)

    async def with_work_of(self, task_ids: Sequence[str]) -> Commits:
        """Commits that hold all merged work, and that of these unmerged tasks."""
        async with self.turn:
            return await in_thread(self._combine, task_ids)

    async def merge(self, task: Task, works: Sequence[Work], verdict: str) -> list[Merge]:
        """Merge a task, and any that wait to go with it. Raises on a conflict or a failed test.

        The caller holds `turn`. A verifying task's documents are not tested.
        """
        combine = self._in_checkout_as_it_is if self._in_place else self._combine
        commits = await in_thread(combine, [work.task_id for work in works])
        result = verdict if task.kind is TaskKind.VERIFY else await self._test(commits)
        gate = self._in_checkout if self._in_place else self._in_clone
        for work in works:
            for check in work.deferred:
                for unkept in unkept_check(check, await gate.run_check(check.command)):
                    raise FailedCheckError(work.task_id, unkept)
        return await in_thread(self._integration.commit_merges, commits, works, result)

    async def follow_user(self) -> Followed:
        """Build the merged work on the user's branch as it now is, and test that."""
        integration = self._integration
        tips, heads = await in_thread(lambda: (integration.tips(), integration.users_tips()))
        commits, result = heads, None
        try:
            if await in_thread(integration.has_undelivered):
                await self._learn_base(lambda: heads)
                commits = await in_thread(self._on_users_commits, tips, heads)
                result = await self._in_clone.run()
        except ModelbindError as error:
            if error.failure.kind not in (FailureKind.CONFLICT, FailureKind.GATE):
                raise
            raise integration.undelivered(f"it has moved, and {error.failure.message}") from None
        changed = await in_thread(integration.changed_paths, tips, commits)
        await in_thread(integration.rebuild, commits, heads)
        return Followed(result, changed)

    async def _learn_base(self, commits: Callable[[], Commits]) -> None:
        if not self._in_clone.knows_base:
            await in_thread(lambda: self._check_out(commits()))
            await self._in_clone.run()

    async def _test(self, commits: Commits) -> Result:
        if not self._in_place:
            return await self._in_clone.run()
        if await self._in_checkout.run() == "untested":
            return "untested"
        dirty, ignored = await in_thread(lambda: (self._uncommitted(), self._newly_ignored()))
        if dirty or ignored:
            # They are not delivered, and may be what made the tests pass.
            await self._learn_base(self._integration.tips)
            await in_thread(self._check_out, commits)
            if await self._in_clone.run() == "untested" and dirty:
                self._notify(f"the tests ran only with your uncommitted {listed(dirty)}")
                return "untested"
        return "passed"

    def _newly_ignored(self) -> list[str]:
        """The ignored files and folders, caches aside, that have changed since the run began."""
        checkout, since = self._repo.checkout, time_of(self._integration.run_id).timestamp()
        flags = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        paths = (path.rstrip("/") for path in checkout.fields("ls-files", *flags))
        return [
            path
            for path in filter(self._may_matter, paths)
            if not covers(".modelbind", path) and (checkout.project / path).lstat().st_ctime > since
        ]

    def _may_matter(self, path: str) -> bool:
        project = self._repo.layout.project
        is_other = self._repo.documents.holds(path) or is_repository(project / path)
        return not (is_other or by_product_in(project, path) or is_cached(project, f"{path}/_"))

    def _uncommitted(self) -> list[str]:
        levels = self._integration.levels.items()
        dirty = (
            os.path.normpath(f"{at}/{p}") for at, it in levels for p in it.repo.checkout.dirty()
        )
        return list(filter(self._may_matter, dirty))

    def _clones(self) -> Mapping[str, Clone]:
        return dict(zip(self._integration.levels, self.clone.with_nested, strict=True))

    def _check_out(self, commits: Commits) -> None:
        for path, clone in self._clones().items():
            if self._has_clone and clone.exists():
                tree = clone.tree
                tree.git("checkout", "--quiet", "--force", "--detach", commits[path])
                update_submodules(clone.repo.checkout, tree)
            else:
                clone.make(commits[path], on_branch=False)
        self._has_clone = True

    def _combine(self, task_ids: Sequence[str]) -> Commits:
        """Check out, and return, commits with these tasks' work and all merged work."""
        levels = self._integration.levels
        parents = {path: level.parents(task_ids) for path, level in levels.items()}
        # A task's commit first: the forced checkout then overwrites what earlier tests left.
        self._check_out({path: commits.pop() for path, commits in parents.items()})
        combined = {}
        for path, clone in self._clones().items():
            tree = clone.tree
            for commit in parents[path]:
                merge_into(tree, commit, clone.repo.documents)
            update_submodules(clone.repo.checkout, tree)
            combined[path] = clone.hand_over_head()
        return combined

    def _in_checkout_as_it_is(self, task_ids: Sequence[str]) -> Commits:
        commits = {}
        for path, level in self._integration.levels.items():
            tip, commits[path], *held = level.parents(task_ids)
            if not all(level.repo.checkout.contains(commits[path], it) for it in (tip, *held)):
                message = "it conflicts with work that was merged since"
                raise ModelbindError(FailureKind.CONFLICT, message)
        return commits

    def _on_users_commits(self, tips: Commits, heads: Commits) -> Commits:
        levels = self._integration.levels
        copies = {path: level.to_copy() for path, level in levels.items()}
        self._check_out({path: (tips if copies[path] is None else heads)[path] for path in levels})
        combined = {}
        for path, clone in self._clones().items():
            tree = clone.tree
            if (commits := copies[path]) is None:
                merge_into(tree, heads[path], clone.repo.documents)
            else:
                _copy_onto(tree, commits)
            update_submodules(clone.repo.checkout, tree)
            combined[path] = clone.hand_over_head()
        return combined


def _copy_onto(tree: Tree, commits: Sequence[str]) -> None:
    """Repeat each merge as one commit with the same message, leaving its history behind."""
    for commit in commits:
        flags = ("--mainline=1", "--allow-empty", "--keep-redundant-commits")
        if tree.try_git("cherry-pick", *flags, commit).returncode:
            conflicts = tree.fields("diff", "--name-only", "-z", "--diff-filter=U")
            raise TryLaterError(
                FailureKind.CONFLICT,
                f"the work builds on commits that you dropped, in {listed(conflicts)}",
            )

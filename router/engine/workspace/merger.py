"""Merge one task at a time in a private clone, and keep a merge only if the tests pass."""

import asyncio
from collections.abc import Callable

from router.config.loader import Config
from router.engine.task import INTEGRATION, TaskKind
from router.engine.workspace.base import Workspace
from router.engine.workspace.build_and_test import BuildAndTest
from router.engine.workspace.clone import Clone, update_submodules
from router.engine.workspace.integration import Integration, Merge
from router.engine.workspace.merging import merge_into
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.system.cancellation import in_thread
from router.system.git import Tree


class Merger:
    def __init__(
        self, config: Config, integration: Integration, notify: Callable[[str], None]
    ) -> None:
        self._integration, self._repo = integration, integration.repo
        self.clone = clone = Clone(self._repo, INTEGRATION)
        self._has_clone = False
        self._turn = asyncio.Lock()
        # A task that runs in the user's checkout is tested there, with their dependencies.
        self._tests = {
            False: BuildAndTest(config, self._repo, clone, notify),
            True: BuildAndTest(config, self._repo, None, notify),
        }

    def clone_at(self, commit: str) -> Tree:
        """The private clone, with the commit of that id checked out."""
        if self._has_clone and self.clone.exists():
            tree = self.clone.tree
            tree.git("checkout", "--quiet", "--force", "--detach", commit)
            update_submodules(self._repo.checkout, tree)
        else:
            self.clone.make(commit, on_branch=False)
            self._has_clone = True
        return self.clone.tree

    def close(self) -> None:
        self.clone.remove()

    def merge_users_commits(self) -> None:
        """For a resumed run: bring in what the user has committed in the meantime."""
        integration = self._integration
        tip = integration.tip()
        tree = self.clone_at(tip)
        try:
            merge_into(tree, self._repo.checkout.git("rev-parse", "HEAD"), self._repo.documents)
        except ModelbindError as error:
            raise TryLaterError(
                FailureKind.NOT_FAST_FORWARD,
                f"{integration.user_branch} has moved since the last run, "
                f"and {error.failure.message}",
                fix=f"git merge {integration.branch}",
            ) from None
        integration.advance(self.clone.hand_over_head(), tip)

    async def test_base(self, *, in_place: bool) -> None:
        """Learn what fails before any task is merged. Only the first call does anything."""
        async with self._turn:
            tests = self._tests[in_place]
            if not tests.knows_base:
                if not in_place:
                    await in_thread(lambda: self.clone_at(self._integration.tip()))
                await tests.run_on_base()

    async def merge(
        self, workspace: Workspace, receipt_id: str, verdict: str, on_turn: Callable[[], None]
    ) -> Merge:
        """Raises on a conflict or a failed test. A verifying task's documents are not tested."""
        task, tests = workspace.task, self._tests[workspace.in_place]
        if task.kind is TaskKind.WORK:
            await self.test_base(in_place=workspace.in_place)
        async with self._turn:
            on_turn()
            combined, parents = await in_thread(self._combine, workspace)
            result = await tests.run_on_merge() if task.kind is TaskKind.WORK else verdict
            commit = self._integration.commit_merge
            return await in_thread(commit, combined, parents, task.id, receipt_id, result)

    def _combine(self, workspace: Workspace) -> tuple[str, list[str]]:
        """Check out a commit with the task's work and all merged work. Returns it and those two."""
        checkout = self._repo.checkout
        branches = (f"refs/heads/{name}" for name in (self._integration.branch, workspace.branch))
        tip, own = parents = checkout.git("rev-parse", *branches).split()
        if workspace.in_place:
            if not checkout.contains(own, tip):
                message = "it conflicts with work that was merged since"
                raise ModelbindError(FailureKind.CONFLICT, message)
            return own, parents
        # The task's commit first: the forced checkout then overwrites what earlier tests left.
        tree = self.clone_at(own)
        merge_into(tree, tip, self._repo.documents)
        update_submodules(checkout, tree)
        return self.clone.hand_over_head(), parents

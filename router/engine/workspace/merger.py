"""Merge one plan at a time, in a private checkout, and keep the merge only if the gate passes."""

import asyncio
from collections.abc import Callable

from router.config.loader import Config
from router.engine.shell import blocking
from router.engine.workspace import worktree_files
from router.engine.workspace.build_and_test import Gate
from router.engine.workspace.checkout import Checkout
from router.engine.workspace.integration import Integration, Landing, merge
from router.engine.workspace.repository import Tree
from router.errors import FailureKind, ModelbindError, TryLaterError


class Merger:
    def __init__(self, config: Config, integration: Integration, notices: list[str]) -> None:
        repo = integration.repo
        self.integration = integration
        self._bench = repo.worktree("integration")
        self._has_bench = False
        self._turn = asyncio.Lock()
        self._gates = {
            in_place: Gate(config, repo.main if in_place else self._bench, in_place, notices)
            for in_place in (False, True)
        }

    def bench(self, commit: str) -> Tree:
        """The private checkout, at `commit`."""
        repo = self.integration.repo
        if self._has_bench:
            self._bench.git("checkout", "--quiet", "--force", "--detach", commit)
            worktree_files.update_submodules(repo.main, self._bench)
        else:
            worktree_files.add(repo, self._bench, "--detach", commit)
            self._has_bench = True
        return self._bench

    def close(self) -> None:
        worktree_files.remove(self.integration.repo, self._bench)

    def take_in_users_commits(self) -> None:
        """For a resumed run, when the user's branch has moved on in the meantime."""
        integration = self.integration
        tip = integration.tip()
        bench = self.bench(tip)
        try:
            merge(bench, integration.repo.main.git("rev-parse", "HEAD"))
        except ModelbindError as error:
            raise TryLaterError(
                FailureKind.NOT_FAST_FORWARD,
                f"{integration.home} has moved since the last run, and {error.failure.message}",
                fix=f"git merge {integration.branch}",
            ) from None
        integration.advance(bench.git("rev-parse", "HEAD"), tip)

    async def try_base(self, in_place: bool) -> None:
        """Learn what fails before any plan is merged. Only the first call does anything."""
        async with self._turn:
            if self._gates[in_place].steps is None:
                if not in_place:
                    await blocking(self.bench, self.integration.branch)
                await self._gates[in_place].try_base()

    async def land(
        self,
        checkout: Checkout,
        in_place: bool,
        receipt_id: str,
        verdict: str | None,
        on_turn: Callable[[], None],
    ) -> Landing:
        """A verifier's report comes with its `verdict`, and needs no gate."""
        if not verdict:
            await self.try_base(in_place)
        async with self._turn:
            on_turn()
            tree, parents = await blocking(self._merge, checkout, in_place)
            result = verdict or await self._gates[in_place].check()
            plan = checkout.plan.id
            return await blocking(self.integration.land, tree, parents, plan, receipt_id, result)

    def _merge(self, checkout: Checkout, in_place: bool) -> tuple[Tree, list[str]]:
        main = self.integration.repo.main
        branches = (f"refs/heads/{name}" for name in (self.integration.branch, checkout.branch))
        tip, own = parents = main.git("rev-parse", *branches).split()
        if in_place:
            if not main.contains(own, tip):
                raise ModelbindError(
                    FailureKind.CONFLICT, "it conflicts with work that was merged since"
                )
            return main, parents
        # This way round, the forced checkout clears any file of an earlier gate's from the path.
        bench = self.bench(own)
        merge(bench, tip)
        worktree_files.update_submodules(main, bench)
        return bench, parents

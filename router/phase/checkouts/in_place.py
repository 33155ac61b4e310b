"""A plan in the user's own checkout."""

from pathlib import Path

from attrs import evolve

from router.errors import TryLaterError
from router.phase import documents, worktrees
from router.phase.checkouts.base import Checkout
from router.phase.collect import collect
from router.phase.layout import safe
from router.phase.plans import covers
from router.phase.repo import Tree, listed


class InPlace(Checkout):
    """The user's own checkout, on the plan's branch, so that failed work never reaches theirs."""

    @property
    def tree(self) -> Tree:
        return self.repo.main

    @property
    def parked(self) -> Path:
        return self.repo.notes / f"{safe(self.plan.id)}.parked"

    def overlap(self) -> list[str]:
        """The user's uncommitted files that this plan lists."""
        return [
            path
            for path in self._dirty()
            if self.plan.declares(path) or any(covers(path, entry) for entry in self.plan.files)
        ]

    def enter(self) -> bool:
        tree = self.tree
        self.integration.deliver()
        if not self.integration.is_at_home():
            message = f"the checkout is no longer on {self.integration.home}"
            raise TryLaterError("checkout-moved", message, fix="run the command again")
        if overlap := self.overlap():
            raise dirty_overlap(overlap)
        dirty = self._dirty()
        staged = [path for path, code in dirty.items() if code[0] not in " ?"]
        index = tree.git("write-tree") if staged else None
        plan = {"id": self.plan.id, "output": self.plan.output}
        self.write_note(foreign=sorted(dirty), staged=staged, index=index, in_place=plan)
        # Until we leave, so that the agent's first commit does not take the user's staged files.
        tree.on_paths("reset", "--quiet", "HEAD", paths=staged)
        how = () if tree.tip(self.branch) else ("--no-track", "--create")
        tree.git("switch", "--quiet", "--no-overwrite-ignore", *how, self.branch)
        self.hand_over()
        self.parked.unlink(missing_ok=True)
        return False

    def leave(self) -> None:
        tree, note = self.tree, self.note
        if not note:
            return
        if tree.branch() == self.branch:
            if not note.get("collected"):
                self.collect()
            output = self.plan.output
            # Left lying there, a summary would tell GSD and us that the plan is done.
            if output not in note["foreign"] and output in documents.uncommitted(tree):
                worktrees.copy(tree.project / output, self.parked)
                if output.endswith("SUMMARY.md"):
                    (tree.project / output).unlink()
            self.integration.go_home()
        if self.integration.is_at_home():
            tree.on_paths("reset", "--quiet", note["index"], paths=note["staged"])
        self.drop_note()

    def collect(self) -> list[str]:
        notes = super().collect()
        self.write_note(**self.note | {"collected": True})  # what appears later is the tests'
        return notes

    def catch_up(self) -> bool:
        self.write_note(**self.note | {"collected": False})
        return super().catch_up()

    def hand_over(self) -> list[str]:
        worktrees.copy(self.parked, self.tree.project / self.plan.output)
        return []

    def discard(self) -> None:
        self.parked.unlink(missing_ok=True)
        super().discard()

    def _dirty(self) -> dict[str, str]:
        dirty = self.tree.dirty()
        for module in dirty.keys() & self._submodules():
            # An earlier attempt moved it, not the user.
            moved = ("diff", "--quiet", "--ignore-submodules=none", self.branch, "--", module)
            if self.tree.ask(*moved) is not None:
                del dirty[module]
        return dirty

    def _collect_submodules(self, foreign: set[str]) -> list[str]:
        rules = evolve(self.rules, is_foreign=lambda path: False)
        withheld = [
            f"{module}/{path}"
            for module in self._submodules()
            if module not in foreign
            for path in collect(self.tree.inner(module), "HEAD", rules)
        ]
        return [f"not committed, as a possible secret: {listed(withheld)}"] if withheld else []

    def _keep(self, paths: list[str]) -> str:
        return listed(paths)


def dirty_overlap(paths: list[str]) -> TryLaterError:
    return TryLaterError(
        "dirty-overlap",
        f"it runs in your checkout, and lists files that you have changed: {listed(paths)}",
        fix="commit or stash them, and run the command again",
    )

"""A task's merge commit, whose trailers say what was merged and how its tests went."""

from collections.abc import Sequence

from attrs import frozen

from router.engine.task import Check
from router.engine.workspace.layout import TASK_TRAILER
from router.engine.workspace.repository import Repo

_TRAILERS = (TASK_TRAILER, "Modelbind-Receipt", "Modelbind-Gate")
UNKEPT = "Modelbind-Unkept"
"""A promise that the task did not keep."""
NESTED = "Modelbind-Nested"
"""The commit and path of a nested repository that was tested with this tree."""


@frozen
class Work:
    """A task's work that has passed its review."""

    task_id: str
    receipt_id: str
    unkept: Sequence[str] = ()
    deferred: Sequence[Check] = ()
    """Checks that failed beside tests which were still red. They must pass on the merge."""


@frozen
class Merge:
    """A task's merge commit on the integration branch."""

    commit: str
    receipt_id: str
    result: str
    """`passed` or `untested`; for a verifying task, its verdict."""


def make(
    repo: Repo,
    tested: str,
    parents: Sequence[str],
    works: Sequence[Work],
    result: str,
    more: Sequence[tuple[str, str]] = (),
) -> list[Merge]:
    """One commit for each task. All have the tested tree, and the first joins the branches."""
    merges = []
    for work in works:
        values = (f"{repo.layout.key}/{work.task_id}", work.receipt_id, result)
        unkept = [(UNKEPT, " ".join(f"{work.task_id}: {text}".split())) for text in work.unkept]
        lines = "\n".join(map(": ".join, [*zip(_TRAILERS, values, strict=True), *unkept, *more]))
        message = f"chore({work.task_id}): merge {work.task_id}\n\n{lines}\n"
        parents = [repo.checkout.commit_tree(f"{tested}^{{tree}}", parents, message)]
        merges.append(Merge(parents[0], work.receipt_id, result))
    return merges


def read(repo: Repo, *span: str) -> dict[str, Merge]:
    """The source's merges among these commits, by task, oldest first."""
    fields = "%x00".join(f"%(trailers:key={key},valueonly,separator=%x20)" for key in _TRAILERS)
    flags = ("--no-show-signature", "--topo-order", f"--format=%H%x00{fields}")
    log, prefix = repo.checkout.ask("log", *flags, *span, "--"), f"{repo.layout.key}/"
    rows = (line.split("\0") for line in reversed((log or "").splitlines()))
    found: dict[str, Merge] = {}
    for commit, task_id, receipt_id, result in rows:
        if task_id.startswith(prefix):
            found.pop(task_id.removeprefix(prefix), None)
            found[task_id.removeprefix(prefix)] = Merge(commit, receipt_id, result)
    return found


def trailers(repo: Repo, key: str, *which: str) -> list[str]:
    flags = ("--no-show-signature", f"--format=%(trailers:key={key},valueonly)")
    return list(filter(None, repo.checkout.git("log", *flags, *which, "--").split("\n")))

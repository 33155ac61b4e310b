"""Finish what a killed run left half done, before anything new starts."""

from contextlib import suppress

from attrs import evolve

from router.config.loader import Config
from router.engine.attempt import Attempt
from router.engine.journal import WorkspaceEntry
from router.engine.session import Session
from router.engine.task import VERIFICATION, Status, Task, TaskKind
from router.engine.workspace.branch_sync import sync_branch
from router.engine.workspace.clone import clones_of, forget_deleted_clones
from router.engine.workspace.fast_forward import undo_partial
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.integration import unfinished_run
from router.engine.workspace.merge_commits import Merge
from router.engine.workspace.migration import convert_linked_worktrees
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, ModelbindError, TryLaterError


def collect_branches(repo: Repo) -> None:
    """Fetch what was committed in the kept workspaces, by a killed run's agents or by the user."""
    convert_linked_worktrees(repo)
    forget_deleted_clones(repo)
    for clone in clones_of(repo):
        with suppress(ModelbindError):  # it is reported when that task starts
            sync_branch(clone)


def restore_checkout(config: Config, repo: Repo) -> None:
    """Put the user's checkout back on their branch, if a task or a delivery was at work in it."""
    undo_partial(repo)
    if not (integration := unfinished_run(repo)):
        return
    for entry in repo.journal.read_all(WorkspaceEntry):
        if not entry.in_place:
            continue
        # The source cannot be asked for the task until the checkout is back.
        kind = TaskKind.VERIFY if entry.in_place.id == VERIFICATION else TaskKind.WORK
        task = Task(id=entry.in_place.id, agent="", kind=kind, files=tuple(entry.in_place.files))
        inner = repo.with_nested([evolve(task, files=tuple(entry.in_place.nested))]).nested
        runs = {
            path: unfinished_run(inner[path]) for path in entry.in_place.nested if path in inner
        }
        integration.nested = {path: run for path, run in runs.items() if run}
        workspace = InPlace(config, integration, task)
        try:
            workspace.leave()
        except ModelbindError as error:
            raise TryLaterError(
                FailureKind.CHECKOUT_STUCK,
                f"your checkout is still on {workspace.branch}: {error.failure.message}",
                fix="commit its work there, and run the command again",
            ) from None


async def finish_merges(session: Session, merges: dict[str, Merge]) -> None:
    """Record and clean up after the tasks that the earlier run had merged."""
    board = session.board
    report = board.report()
    merged = [state.id for state in report.work if state.status == Status.DONE]
    # A verdict stands only if no task has been merged since, or is about to be.
    is_last = next(reversed(merges), None) == VERIFICATION
    if report.verifier and is_last and not any(state.selected for state in report.work):
        merged.append(VERIFICATION)
    for task_id in filter(merges.__contains__, merged):
        if failure := await Attempt(session, task_id).finish(merges[task_id]):
            board.put(evolve(board[task_id], selected=True).stopped(Status.FAILED, failure))

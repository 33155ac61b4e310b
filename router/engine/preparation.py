"""The first step of an attempt: enter the workspace, and choose how to go on from earlier work."""

from collections.abc import Callable, Iterable

from attrs import frozen

from receipts.records import Failure
from receipts.redaction.redact import redact
from receipts.schema import Receipt
from receipts.storage.store import short_id
from router.engine import red_tests, retry
from router.engine.review import review
from router.engine.session import Session
from router.engine.task import Status, TaskKind
from router.engine.workspace.build_and_test import failed_set_up, set_up
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.layout import BRANCHES, safe_name
from router.engine.workspace.toolchain import project_commands
from router.engine.workspace.worktree import Worktree
from router.errors import FailureKind, ModelbindError
from router.system.cancellation import in_thread


@frozen(kw_only=True)
class Start:
    receipt: Receipt | None = None
    """Set if earlier work is to be reviewed with no new agent."""
    retry_text: str = ""
    """What the agent is told of earlier work, if there is any."""


class Preparation:
    def __init__(
        self, session: Session, workspace: InPlace | Worktree, note: Callable[[Iterable[str]], None]
    ) -> None:
        self.session, self.board, self.workspace = session, session.board, workspace
        self.task, self._note = workspace.task, note

    async def run(self) -> Start:
        workspace, last = self.workspace, self.session.receipts.last.get(self.task.id)
        has_work = await self._keep_earlier_work(last)
        # In the user's checkout it is tested as it stands, so there it needs the whole group.
        find = red_tests.held_with if workspace.in_place else red_tests.held_before
        if held := find(self.board.tasks, self.task.id):
            workspace.build_on(await self.session.merger.with_work_of(held))
        await self._enter_workspace()
        if not has_work:
            if held and workspace.in_place:
                await in_thread(workspace.catch_up)
            return Start()
        is_committed = await self._commit_earlier_work()
        edited = await in_thread(self._edited_since, last)
        await in_thread(workspace.shed_dropped_commits)
        has_caught_up = is_committed and await in_thread(workspace.catch_up)
        if last and await self._can_review_again(last):
            return Start(receipt=self.session.receipts.reopen(last, self.task, edited))
        behind = None if has_caught_up else workspace.upstream or self.session.integration.branch
        return Start(retry_text=_retry_text(last.failure if last else None, behind))

    async def _keep_earlier_work(self, last: Receipt | None) -> bool:
        """Whether the task's branch holds work to go on from. Any other is set aside."""
        workspace = self.workspace
        if not await in_thread(workspace.exists):
            workspace.drop_taint()
            return False
        await in_thread(workspace.claim_branch)
        if self.task.kind is TaskKind.VERIFY:  # it would judge work that may since have changed
            self._note(await in_thread(workspace.discard_unmerged))
            return False
        tainted_by = workspace.tainted_by()
        if last and (retry.is_tainted(last) or retry.is_forbidden(self.session.config, last)):
            tainted_by = last.id
        if tainted_by:
            label = safe_name(f"{self.task.id}-{short_id(tainted_by)}")
            self._note(await in_thread(workspace.set_aside, f"{BRANCHES}rejected-{label}"))
        else:
            await in_thread(workspace.find_dropped_base)
        return not tainted_by

    async def _enter_workspace(self) -> None:
        workspace = self.workspace
        if isinstance(workspace, Worktree):
            self._note(await in_thread(workspace.clear_remains))
            if await in_thread(workspace.enter):
                await self._set_up(workspace)
            return
        await in_thread(workspace.reset_submodules)
        await in_thread(workspace.enter)

    async def _can_review_again(self, last: Receipt) -> bool:
        """Only in a run's first attempt: after that the work has been reviewed as it stands."""
        session = self.session
        if self.board[self.task.id].receipts:
            return False
        if last.failure and last.failure.kind == FailureKind.HALTED:
            # The work stopped part way, so once the summary no longer halts, an agent goes on.
            try:
                await in_thread(review, session.config, session.source, self.workspace, last)
            except ModelbindError as error:
                return error.failure.kind == FailureKind.HALTED
            return False
        needs_wire = session.config.needs_wire_proof(session.binder.options.proof)
        return retry.can_review_again(last, self.task, needs_wire_proof=needs_wire)

    async def _set_up(self, worktree: Worktree) -> None:
        config, before = self.session.config, await in_thread(worktree.before_commands)
        commands = await in_thread(project_commands, config, worktree.project)
        for setup in (command for command in commands.values() if command.step == "setup"):
            self.board.move(self.task.id, Status.PREPARING, redact(setup.command, config.environ))
            ended = await set_up(config, worktree.clone, setup)
            if ended.code != 0 and not setup.detected:
                raise failed_set_up(config, setup, ended)
            if ended.code != 0:  # the command was only a guess, and the task may be what mends it
                self._note([f"the inferred set-up failed: `{setup.command}` {ended}"])
        await in_thread(worktree.after_commands, before)

    async def _commit_earlier_work(self) -> bool:
        try:
            self._note(await in_thread(self.workspace.commit_work))
        except ModelbindError:  # the review reports it, or the agent mends it
            return False
        return True

    def _edited_since(self, last: Receipt | None) -> list[str]:
        """The files that someone has changed since the agent ended."""
        commit = last.phase.work_commit if last and last.phase else None
        paths = self.workspace.changed_after(commit) if commit else ()
        return self.session.source.documents.others_among(paths)


def _retry_text(failure: Failure | None, behind: str | None) -> str:
    """What an agent is told of earlier work. `behind` is a branch that it must first merge."""
    text = "An earlier attempt left work here. Look at `git log` and `git status`, and go on.\n"
    if failure:
        text += f"It ended with: {failure.message}\n"
    if failure and failure.kind in (FailureKind.GATE, FailureKind.UNKEPT_PROMISE):
        text += "Mend the cause. Do not weaken, skip or delete a test to make it pass.\n"
    if behind:
        text += f"First run `git merge {behind}`, resolve any conflicts and commit.\n"
    return text

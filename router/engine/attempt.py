"""One attempt at a task, as a state machine.

    preparing -> running -> collecting -> reviewing -> merging -> recording -> cleaning -> done
        |                      ^
        +----------------------+  when an earlier run's agent had already finished

Every step can be repeated, so a run that is killed in any of them resumes. A failure before the
merge leaves the work on the task's branch.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from attrs import evolve, frozen

from receipts.records import Failure
from receipts.redaction.redact import redact
from receipts.schema import Receipt
from receipts.storage.store import short_id
from router.config.loader import Config
from router.engine import retry
from router.engine.binder import TaskBinder
from router.engine.report import Board
from router.engine.review import review, with_recovery_hint
from router.engine.source import TaskSource
from router.engine.task import Status, TaskKind
from router.engine.task_receipts import UNJUDGED, TaskReceipts
from router.engine.workspace.build_and_test import set_up, with_confinement_hint
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.integration import Integration, Merge
from router.engine.workspace.merger import Merger
from router.engine.workspace.toolchain import project_commands
from router.engine.workspace.worktree import Worktree
from router.errors import FailureKind, ModelbindError, system_failure
from router.events import Event, Notice, RunFinished
from router.runs.runner import run
from router.system.cancellation import in_thread


@frozen(kw_only=True)
class Session:
    """What all the attempts of one run share."""

    config: Config
    source: TaskSource
    board: Board
    binder: TaskBinder
    receipts: TaskReceipts
    integration: Integration
    merger: Merger


class Attempt:
    def __init__(self, session: Session, task_id: str) -> None:
        state = session.board[task_id]
        self.session, self.board, self.task = session, session.board, state.task
        place = InPlace if state.in_place else Worktree
        self.workspace = place(session.config, session.integration, state.task)
        self.receipt: Receipt | None = None
        self.merge: Merge | None = None
        self.ran_agent = False
        self._retry_text = ""
        self._verdict = ""

    async def run(self, first: Status = Status.PREPARING) -> Failure | None:
        """Take the steps from `first` to the end. Returns the failure that stopped them."""
        try:
            failure = await self._take_steps(first)
        except BaseException:  # a cancellation, or a `watch` that raised
            await self._handle_failure((self.receipt and self.receipt.failure) or UNJUDGED)
            self.board.move(self.task.id, Status.INTERRUPTED)
            raise
        else:
            failure = failure and await self._handle_failure(failure)
        finally:
            if self.receipt:
                self.board.add_receipt(self.task.id, self.receipt)
        self._report_end(failure)
        return failure

    async def finish(self, merge: Merge) -> Failure | None:
        """Take the last steps for a task that was merged just before a run was killed."""
        self.merge, self.receipt = merge, self.session.receipts.get(merge.receipt_id)
        is_recorded = self.receipt is not None and self.receipt.outcome == "succeeded"
        return await self.run(Status.CLEANING if is_recorded else Status.RECORDING)

    async def _take_steps(self, status: Status) -> Failure | None:
        steps: dict[Status, Callable[[], Awaitable[Status | Failure]]] = {
            Status.PREPARING: self._prepare,
            Status.RUNNING: self._run_agent,
            Status.COLLECTING: self._collect,
            Status.REVIEWING: self._review,
            Status.MERGING: self._merge,
            Status.RECORDING: self._record,
            Status.CLEANING: self._clean,
        }
        try:
            while status != Status.DONE:
                self.board.move(self.task.id, status)
                following = await steps[status]()
                if isinstance(following, Failure):
                    return following
                status = following
        except ModelbindError as error:
            message = with_confinement_hint(self.session.config, error.failure.message)
            return error.failure.model_copy(update={"message": message})
        except OSError as error:
            return system_failure(error)
        return None

    async def _prepare(self) -> Status:
        """Enter the workspace, and choose where to go on from with any earlier work."""
        last = self.session.receipts.last.get(self.task.id)
        has_work = await self._keep_earlier_work(last)
        await self._enter_workspace()
        if not has_work:
            return Status.RUNNING
        if last and self._can_review_again(last):
            if self.workspace.in_place:  # it is tested here, so it must hold all merged work
                await in_thread(self.workspace.catch_up)
            self.receipt = self.session.receipts.reopen(last, self.task)
            return Status.COLLECTING
        behind = None if await self._catch_up() else self.session.integration.branch
        self._retry_text = _retry_text(last.failure if last else None, behind)
        return Status.RUNNING

    async def _run_agent(self) -> Status | Failure:
        session, state = self.session, self.board[self.task.id]
        request = evolve(
            session.binder.request(state, self._retry_text),
            phase=session.receipts.phase_record(self.task, self.workspace.branch),
        )
        config = evolve(session.config, environ=self.workspace.activated(session.config.environ))
        external = session.binder.external_agent(state)
        self.ran_agent = True
        done = await (external.run if external else run)(config, request, self._on_event)
        self.receipt = done.receipt
        session.receipts.remember(self.task, done.receipt, continues=bool(self._retry_text))
        return done.receipt.failure or Status.COLLECTING

    async def _collect(self) -> Status:
        self._note(await in_thread(self.workspace.commit_work))
        return Status.REVIEWING

    async def _review(self) -> Status:
        session, receipt = self.session, self.receipt
        assert receipt and receipt.phase
        passed = await in_thread(review, session.config, session.source, self.workspace, receipt)
        self._note(passed.notes)
        self._verdict = passed.verdict
        self._note(await in_thread(self.workspace.rewrite, passed.rewritten))
        if self.task.kind is TaskKind.WORK:
            receipt.phase.summary_file = passed.task.output
            receipt.phase.plan_sha256 = passed.task.sha256
            # Before the merge, so that nothing is merged if the store cannot be written.
            await in_thread(session.receipts.save, receipt)
        return Status.MERGING

    async def _merge(self) -> Status:
        assert self.receipt
        self.board.move(self.task.id, Status.MERGING, "waiting for its turn")
        self.merge = await self.session.merger.merge(
            self.workspace,
            self.receipt.id,
            self._verdict,
            on_turn=lambda: self.board.move(self.task.id, Status.MERGING, "build and tests"),
        )
        return Status.RECORDING

    async def _record(self) -> Status:
        assert self.merge
        await in_thread(self.workspace.leave)
        self._note(await in_thread(self.workspace.return_documents, self.merge))
        if self.receipt:
            await in_thread(self.session.receipts.succeed, self.receipt, self.merge)
        return Status.CLEANING

    async def _clean(self) -> Status:
        self._note(await in_thread(self.workspace.discard_if_merged))
        return Status.DONE

    async def _keep_earlier_work(self, last: Receipt | None) -> bool:
        """Whether the task's branch holds work to go on from. Any other is set aside."""
        workspace = self.workspace
        if not await in_thread(workspace.exists):
            workspace.drop_taint()
            return False
        await in_thread(workspace.claim_branch)
        if self.task.kind is TaskKind.VERIFY:  # it would judge work that may since have changed
            self._note(await in_thread(workspace.discard))
            return False
        tainted_by = workspace.tainted_by()
        if last and (retry.is_tainted(last) or retry.is_forbidden(self.session.config, last)):
            tainted_by = last.id
        if tainted_by:
            kept = await in_thread(workspace.set_aside, f"{self.task.id}-{short_id(tainted_by)}")
            self._note([f"starts afresh; a wrong, unproven or forbidden model's work is on {kept}"])
        return not tainted_by

    async def _enter_workspace(self) -> None:
        workspace = self.workspace
        if isinstance(workspace, Worktree):
            self._note(await in_thread(workspace.clear_remains))
            if await in_thread(workspace.enter):
                await self._set_up(workspace)
            return
        if self.task.kind is TaskKind.WORK:  # the base can be tested only before the switch
            await in_thread(workspace.reset_submodules)
            await self.session.merger.test_base(in_place=True)
        await in_thread(workspace.enter)

    def _can_review_again(self, last: Receipt) -> bool:
        """Only in a run's first attempt: after that the work has been reviewed as it stands."""
        needs_wire = self.session.config.needs_wire_proof(self.session.binder.options.proof)
        is_first = not self.board[self.task.id].receipts
        return is_first and retry.can_review_again(last, self.task, needs_wire_proof=needs_wire)

    async def _set_up(self, worktree: Worktree) -> None:
        config = self.session.config
        setup = project_commands(config, worktree.tree.project).get("setup")
        if setup:
            self.board.move(self.task.id, Status.PREPARING, redact(setup.command, config.environ))
            ended = await set_up(config, worktree.clone, setup)
            if ended.code != 0 and not setup.detected:
                raise ModelbindError(
                    FailureKind.SETUP,
                    f"`{setup.command}` {ended}",
                    where=config.source("worktree", "setup"),
                    fix="correct worktree.setup, and run the command again",
                )
            if ended.code != 0:  # the command was only a guess, and the task may be what mends it
                self._note([f"the inferred set-up failed: `{setup.command}` {ended}"])
        await in_thread(worktree.mark_ready, was_set_up=setup is not None)

    async def _catch_up(self) -> bool:
        """Commit earlier work and merge in what is merged since. False if the agent must do so."""
        try:
            self._note(await in_thread(self.workspace.commit_work))
        except ModelbindError:
            return False
        return await in_thread(self.workspace.catch_up)

    async def _handle_failure(self, failure: Failure) -> Failure:
        """Keep the work, close the receipt and leave the workspace. Adds how to go on."""
        # In one call, so that no cancellation can come between its steps.
        failure, notes = await in_thread(self._wind_up, failure)
        self._note(notes)
        return failure

    def _wind_up(self, failure: Failure) -> tuple[Failure, list[str]]:
        receipt, workspace, notes = self.receipt, self.workspace, []
        if receipt and retry.is_tainted(receipt):
            with suppress(OSError):
                workspace.taint(receipt.id)
        if self.board[self.task.id].status == Status.RUNNING:
            with suppress(ModelbindError, OSError):
                notes += workspace.commit_work()
        if self.merge:
            message = f"it is merged, but not yet recorded: {failure.message}"
            failure = failure.model_copy(
                update={"message": message, "fix": "run the command again"}
            )
        elif receipt:
            failure = with_recovery_hint(failure, workspace)
            receipt.notes += [note for note in notes if note not in receipt.notes]
            with suppress(OSError):  # the next run closes it
                self.session.receipts.fail(receipt, failure)
        try:
            notes += workspace.leave_unmerged()
        except (ModelbindError, OSError) as error:
            notes.append(f"its checkout could not be put back: {error}")
        return failure, notes

    def _report_end(self, failure: Failure | None) -> None:
        """Show the result of a merge. What follows a failure is for the caller to decide."""
        if not self.merge:
            return
        state = evolve(self.board[self.task.id], result=self.merge.result, detail="")
        if not failure:
            state = evolve(state, status=Status.DONE)
            if self.task.kind is TaskKind.VERIFY:
                objection = self.session.source.verdict_failure(self.task, self.merge.result)
                state = evolve(state, failure=objection)
        self.board.put(state)

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.board.note(self.task.id, note)
            if self.receipt and note not in self.receipt.notes:
                self.receipt.notes.append(note)

    def _on_event(self, event: Event) -> None:
        match event:
            case Notice(text):
                self._note([text])
            case RunFinished(receipt):  # kept for a cancellation; the attempt goes on
                self.receipt = receipt
            case _:
                self.board.watch(evolve(event, task=self.task.id))


def _retry_text(failure: Failure | None, behind: str | None) -> str:
    """What an agent is told of earlier work. `behind` is a branch that it must first merge."""
    text = "An earlier attempt left work here. Look at `git log` and `git status`, and go on.\n"
    if failure:
        text += f"It ended with: {failure.message}\n"
    if behind:
        text += f"First run `git merge {behind}`, resolve any conflicts and commit.\n"
    return text

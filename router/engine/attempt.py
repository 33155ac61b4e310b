"""One attempt at a task, as a state machine.

    preparing -> running -> collecting -> reviewing -> merging -> recording -> cleaning -> done
        |                      ^
        +----------------------+  when an earlier run's agent had already finished

Every step can be repeated, so a run that is killed in any of them resumes. A failure before the
merge leaves the work on the task's branch. From `merging` it may go to `held`, and then takes the
last steps when a later task's merge brings its work along.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from attrs import evolve

from receipts.records import Failure
from receipts.schema import Receipt
from router.engine import red_tests, retry
from router.engine.preparation import Preparation
from router.engine.review import check_promises, review, with_recovery_hint
from router.engine.session import Session
from router.engine.task import Check, Status, TaskKind
from router.engine.task_receipts import UNJUDGED, hashes_in
from router.engine.workspace.build_and_test import with_confinement_hint
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.merge_commits import Merge, Work
from router.engine.workspace.merger import FailedCheckError
from router.engine.workspace.worktree import Worktree
from router.errors import FailureKind, ModelbindError, system_failure
from router.events import Event, Notice, RunFinished
from router.runs.runner import run
from router.system.cancellation import in_thread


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
        self.brought_along: dict[str, Merge] = {}
        """The merges of the held tasks that went with this one."""
        self.found_at_fault: dict[str, Failure] = {}
        """The held tasks that this one's merge showed to be at fault."""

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
        """Take the last steps for a task that was merged with another, or just before a kill."""
        self.merge, self.receipt = merge, self.session.receipts.get(merge.receipt_id)
        is_recorded = self.receipt is not None and self.receipt.outcome == "succeeded"
        return await self.run(Status.CLEANING if is_recorded else Status.RECORDING)

    async def reject(self, failure: Failure) -> Failure:
        """End a held attempt in which another task's merge has found a fault."""
        assert self.receipt
        failure = await self._handle_failure(failure)
        self.board.add_receipt(self.task.id, self.receipt)
        return failure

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
            while status in steps:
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
        start = await Preparation(self.session, self.workspace, self._note).run()
        self.receipt, self._retry_text = start.receipt, start.retry_text
        return Status.COLLECTING if start.receipt else Status.RUNNING

    async def _run_agent(self) -> Status | Failure:
        session, state = self.session, self.board[self.task.id]
        is_verifier = self.task.kind is TaskKind.VERIFY
        unkept = await in_thread(session.integration.unkept) if is_verifier else ()
        request = evolve(
            session.binder.request(state, self._retry_text, unkept),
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
        assert self.receipt and self.receipt.phase
        self._note(await in_thread(self.workspace.commit_work))
        self.receipt.phase.work_commit = await in_thread(self.workspace.tip)
        return Status.REVIEWING

    async def _review(self) -> Status:
        session, receipt, workspace = self.session, self.receipt, self.workspace
        board, task = self.board, self.task
        assert receipt and receipt.phase
        passed, work = await in_thread(review, session.config, session.source, workspace, receipt)
        self._note(passed.notes)
        self._verdict = passed.verdict
        self.board.put(evolve(self.board[self.task.id], judged=passed.judged))
        self._note(await in_thread(workspace.rewrite, passed.rewritten))
        unkept: list[str] = []
        deferred: list[Check] = []
        if task.kind is TaskKind.WORK:
            changed = session.source.documents.others_among(work.committed)
            receipt.phase.files = await in_thread(hashes_in, work.project, changed)
            is_red = red_tests.held_with(board.tasks, task.id) or self._may_be_red()
            unkept, deferred = await check_promises(
                session.config, workspace, passed, work, receipt, self._say, may_defer=bool(is_red)
            )
            unkept += red_tests.changed_by(board.tasks, task, work.committed)
            board.put(evolve(board[task.id], unkept=tuple(unkept)))
            receipt.phase.unkept = unkept
            receipt.phase.summary_file = passed.task.output
            receipt.phase.plan_sha256 = passed.task.sha256
            # Before the merge, so that nothing is merged if the store cannot be written.
            await in_thread(session.receipts.save, receipt)
        session.reviewed[task.id] = Work(task.id, receipt.id, unkept, deferred)
        return Status.MERGING

    async def _merge(self) -> Status:
        board, task = self.board, self.task
        board.move(task.id, Status.MERGING, "waiting for its turn")
        async with self.session.merger.turn:
            board.move(task.id, Status.MERGING, "build and tests")
            held = red_tests.held_with(board.tasks, task.id)
            try:
                await self._merge_with(held)
            except FailedCheckError as error:
                if error.task_id == task.id:
                    raise
                self._blame(error.task_id, error.failure)
                return await self._hold(f"a check of {error.task_id} fails")
            except ModelbindError as error:
                if error.failure.kind != FailureKind.GATE:
                    raise
                if self._may_be_red():
                    return await self._hold(error.failure.message.splitlines()[0])
                if not await self._merge_without_a_culprit(held, error.failure):
                    raise
        return Status.RECORDING

    async def _merge_with(self, held: list[str]) -> None:
        receipt, workspace, merger = self.receipt, self.workspace, self.session.merger
        assert receipt and receipt.phase
        works = [self.session.reviewed[name] for name in (self.task.id, *held)]
        self.merge, *others = await merger.merge(self.task, works, self._verdict)
        self.brought_along = dict(zip(held, others, strict=True))
        for name in held:
            self.board.move(name, Status.RECORDING)
        # As merged, since another task may have changed other lines of the same file.
        project = workspace.project if workspace.in_place else merger.clone.project
        receipt.phase.files = await in_thread(hashes_in, project, receipt.phase.files)
        if isinstance(workspace, Worktree) and self.task.kind is TaskKind.WORK:
            with suppress(OSError):  # what is left is kept
                await in_thread(workspace.drop_reproducible_files)

    async def _merge_without_a_culprit(self, held: list[str], failure: Failure) -> bool:
        """A held task's own fault hides behind the red tests. Try to do without each in turn."""
        if self.workspace.in_place:  # its branch holds them all
            return False
        built_on = {name for one in (self.task.id, *held) for name in self.board[one].waits_for}
        for suspect in (name for name in held if name not in built_on):
            try:
                await self._merge_with([name for name in held if name != suspect])
            except ModelbindError:
                continue
            self._blame(suspect, failure)
            return True
        return False

    def _blame(self, task_id: str, failure: Failure) -> None:
        self.found_at_fault[task_id] = failure
        self.board.move(task_id, Status.REVIEWING)

    def _may_be_red(self) -> bool:
        assert self.receipt and self.receipt.phase
        return red_tests.may_be_red(self.board.tasks, self.task, self.receipt.phase.files)

    async def _hold(self, reason: str) -> Status:
        assert self.receipt
        await in_thread(self.workspace.leave)
        self._say(f"held, to be merged once the tests are green; for now, {reason}")
        self.board.add_receipt(self.task.id, self.receipt)
        self.board.move(self.task.id, Status.HELD)
        return Status.HELD

    async def _record(self) -> Status:
        assert self.merge
        await in_thread(self.workspace.leave)
        self._note(await in_thread(self.workspace.return_documents, self.merge))
        if self.receipt:
            await in_thread(self.session.receipts.succeed, self.receipt, self.merge)
        return Status.CLEANING

    async def _clean(self) -> Status:
        self._note(notes := await in_thread(self.workspace.discard_if_merged))
        if notes and self.receipt:
            await in_thread(self.session.receipts.save, self.receipt)
        return Status.DONE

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

    def _say(self, note: str) -> None:
        self._note([note])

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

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
from router.engine.task import Status, TaskKind
from router.engine.task_receipts import UNJUDGED, hashes_in
from router.engine.workspace.build_and_test import with_confinement_hint
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.merge_commits import Merge, Work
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
        assert receipt and receipt.phase
        passed, work = await in_thread(review, session.config, session.source, workspace, receipt)
        self._note(passed.notes)
        self._verdict = passed.verdict
        self.board.put(evolve(self.board[self.task.id], judged=passed.judged))
        self._note(await in_thread(workspace.rewrite, passed.rewritten))
        if self.task.kind is TaskKind.WORK:
            unkept = await check_promises(
                session.config, workspace, passed, work, receipt.denied_writes, self._say
            )
            unkept += red_tests.changed_by(self.board.tasks, self.task, work.committed)
            self.board.put(evolve(self.board[self.task.id], unkept=tuple(unkept)))
            receipt.phase.unkept = unkept
            receipt.phase.files = await in_thread(
                hashes_in, work.project, session.source.documents.others_among(work.committed)
            )
            receipt.phase.summary_file = passed.task.output
            receipt.phase.plan_sha256 = passed.task.sha256
            # Before the merge, so that nothing is merged if the store cannot be written.
            await in_thread(session.receipts.save, receipt)
        return Status.MERGING

    async def _merge(self) -> Status:
        receipt, board, task, merger = self.receipt, self.board, self.task, self.session.merger
        assert receipt and receipt.phase
        board.move(task.id, Status.MERGING, "waiting for its turn")
        async with merger.turn:
            board.move(task.id, Status.MERGING, "build and tests")
            held = red_tests.held_with(board.tasks, task.id)
            works = [Work(task.id, receipt.id, receipt.phase.unkept)]
            works += [Work(name, board[name].receipts[-1].id, board[name].unkept) for name in held]
            try:
                self.merge, *others = await merger.merge(task, works, self._verdict)
            except ModelbindError as error:
                if error.failure.kind != FailureKind.GATE or not self._may_be_red(held):
                    raise
                return await self._hold(error.failure)
            self.brought_along = dict(zip(held, others, strict=True))
            for name in held:
                board.move(name, Status.RECORDING)
            # As merged, since another task may have changed other lines of the same file.
            project = self.workspace.project if self.workspace.in_place else merger.clone.project
            receipt.phase.files = await in_thread(hashes_in, project, receipt.phase.files)
            if isinstance(self.workspace, Worktree) and task.kind is TaskKind.WORK:
                with suppress(OSError):  # what is left is kept
                    await in_thread(self.workspace.drop_reproducible_files)
        return Status.RECORDING

    def _may_be_red(self, held: list[str]) -> bool:
        """Whether failing tests are what this task, or one that it builds on, set out to leave."""
        assert self.receipt and self.receipt.phase
        has_followers = bool(red_tests.still_to_come(self.board.tasks, [self.task.id, *held]))
        if red_tests.only_adds_tests(self.receipt.phase.files):
            return has_followers or self.task.leaves_tests_red
        return has_followers and (bool(held) or self.task.leaves_tests_red)

    async def _hold(self, red: Failure) -> Status:
        assert self.receipt
        await in_thread(self.workspace.leave)
        self._say(f"held, to be merged once its tests are green; for now, {red.message}")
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

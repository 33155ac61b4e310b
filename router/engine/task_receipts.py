"""Keep the receipts of a run's tasks true: what each was for, and what became of its work."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from attrs import Factory, define

from receipts.errors import ReceiptError
from receipts.gate.checkout_checks import content_hash
from receipts.records import Failure
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import Store, short_id
from router.config.loader import Config
from router.engine.journal import Journal, RunEntry, RunReceipt
from router.engine.report import Board
from router.engine.retry import NOT_DONE
from router.engine.source import TaskSource
from router.engine.task import COMPLETE, VERIFICATION, Status, Task, TaskKind
from router.engine.workspace.merge_commits import Merge
from router.errors import Exit, FailureKind, failure
from router.runs.prepare import draft_receipt, refusal_receipt
from router.runs.request import Request

UNJUDGED = Failure(
    kind=FailureKind.UNJUDGED,
    message="the run was interrupted after the agent had finished",
    fix="run the command again: the agent's work is kept, and is judged then",
    exit_code=Exit.INTERRUPTED,
)


@define
class TaskReceipts:
    config: Config
    source: TaskSource
    board: Board
    run_id: str
    """It stays the same when a run is resumed."""
    last: dict[str, Receipt] = Factory(dict)
    """By task, the receipt of the last agent that worked on its branch."""
    _whole: Receipt | None = None

    def load_earlier(self) -> None:
        """Find the receipts from before this process, and close those that a kill left running."""
        for receipt in takewhile(lambda one: one.id >= self.run_id, Store(self.config.project)):
            if not receipt.phase or receipt.phase.run_id != self.run_id or receipt.phase.whole_run:
                continue
            if receipt.outcome == "running":
                killed = failure(FailureKind.INTERRUPTED, "killed")
                self.fail(receipt, UNJUDGED if receipt.cli.finished else killed)
            if receipt.outcome != "refused":
                self.last.setdefault(receipt.phase.plan or VERIFICATION, receipt)

    def phase_record(self, task: Task, branch: str | None = None) -> PhaseRecord:
        """The part of a receipt from which `receipts verify` learns what work to expect."""
        report = self.board.report()
        record = PhaseRecord(
            run_id=self.run_id,
            phase=self.source.name,
            directory=self.source.location,
            plans=[state.id for state in report.work if state.status != Status.SUPERSEDED],
            expected=[state.id for state in report.work if state.selected],
            expects_verifier=report.verifier is not None,
            branch=branch,
        )
        if task.kind is TaskKind.WORK:
            record.plan, record.plan_file = task.id, task.file
            record.plan_sha256, record.summary_file = task.sha256, task.output
        return record

    def get(self, receipt_id: str) -> Receipt | None:
        try:
            return Store(self.config.project).get(receipt_id)
        except ReceiptError:
            return None

    def save(self, receipt: Receipt) -> None:
        Store(self.config.project).save(receipt, self.config.environ)

    def remember(self, task: Task, receipt: Receipt, *, continues: bool) -> None:
        """Take note of an agent's run. `continues` says that it was given earlier work."""
        if continues and (earlier := self.last.get(task.id)):
            receipt.notes.append(f"goes on from the work of run {short_id(earlier.id)}")
            receipt.denied_writes = sorted({*receipt.denied_writes, *earlier.denied_writes})
        if receipt.outcome != "refused":
            self.last[task.id] = receipt

    def reopen(self, receipt: Receipt, task: Task, edited: list[str]) -> Receipt:
        """The `running` receipt under which earlier work is reviewed with no new agent.

        `edited` are the files that someone else has changed since.
        """
        if edited and receipt.failure and receipt.failure.kind in NOT_DONE:
            receipt = self.last[task.id] = _of_no_model(receipt)
        assert receipt.phase
        receipt.phase.edited_later = sorted({*receipt.phase.edited_later, *edited})
        before, now = receipt.phase, self.phase_record(task)
        left = {state.id for state in self.board.tasks if state.status not in COMPLETE}
        still_expected = [task_id for task_id in before.expected if task_id in left]
        before.expected = list(dict.fromkeys([*now.expected, *still_expected]))
        before.plans = now.plans
        before.expects_verifier |= now.expects_verifier
        receipt.outcome, receipt.failure, receipt.process = "running", None, this_process()
        receipt.notes.append("judged again by a later run, with any changes made to its branch")
        return receipt

    def begin_run(self, journal: Journal) -> None:
        """Store a receipt of the run itself, so that `receipts verify` fails until it ends well."""
        earlier = journal.read(RunReceipt)
        if any(state.selected for state in self.board.tasks) or journal.read(RunEntry):
            record = self.phase_record(Task(id="", agent="", kind=TaskKind.VERIFY))
            record.whole_run = True
            self._whole = draft_receipt(Request(agent="execute-phase", prompt="", phase=record))
            self._whole.process = this_process()
            self.save(self._whole)
            journal.write(RunReceipt(receipt=self._whole.id))
        if earlier:
            Store(self.config.project).remove(earlier.receipt)

    def end_run(self, journal: Journal, cause: Failure | None) -> None:
        if self._whole and cause:
            with suppress(OSError):  # left running, it fails the gate as well
                self.fail(self._whole, cause)
            return
        if self._whole:
            Store(self.config.project).remove(self._whole.id)
        journal.drop(RunReceipt)

    def refuse(self, task_id: str) -> None:
        """Store a `refused` receipt for a task that stopped before it reached an agent.

        Without one, `receipts verify` would judge an older run. None is stored if an earlier
        attempt can still be resumed, since that must stay the task's last.
        """
        state = self.board[task_id]
        if state.failure and not state.receipts and task_id not in self.last:
            record = self.phase_record(state.task)
            receipt = refusal_receipt(
                Request(agent=state.task.agent, prompt="", phase=record), state.failure
            )
            self.board.add_receipt(task_id, receipt)
            self.save(receipt)

    def refuse_unstarted(self) -> None:
        """`refuse` each task that failed with no receipt, and one other if no task has any."""
        for state in self.board.tasks:
            was_tried = state.status in (Status.FAILED, Status.REFUSED)
            if state.selected and state.failure and (was_tried or not self.board.report().receipts):
                self.refuse(state.id)

    def fail(self, receipt: Receipt, cause: Failure) -> None:
        assert receipt.phase
        receipt.phase.gate = "failed" if cause.kind == FailureKind.GATE else None
        receipt.failure = cause
        if receipt.outcome == "running":
            receipt.outcome = "interrupted" if cause.exit_code == Exit.INTERRUPTED else "failed"
        self.save(receipt)

    def succeed(self, receipt: Receipt, merge: Merge) -> None:
        assert receipt.phase
        result = {"gate" if receipt.phase.plan else "verdict": merge.result}
        receipt.phase = receipt.phase.model_copy(update={"merge_commit": merge.commit, **result})
        receipt.outcome, receipt.failure = "succeeded", None
        self.save(receipt)


def hashes_in(project: Path, paths: Iterable[str]) -> dict[str, str]:
    return {path: content_hash(project / path) for path in paths}


def _of_no_model(agents: Receipt) -> Receipt:
    """A receipt for work that someone finished after the agent had failed to. The agent's stays."""
    assert agents.phase
    record = agents.phase.model_copy(deep=True)
    receipt = draft_receipt(Request(agent=agents.agent, prompt="", phase=record))
    receipt.cli.finished = True
    receipt.notes.append(f"finished after run {short_id(agents.id)}, and by no known model")
    return receipt

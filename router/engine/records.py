"""A phase run's receipts: what the last attempt left, and the judgement of each plan's work."""

from itertools import takewhile

from attrs import frozen

from receipts.errors import ReceiptError
from receipts.schema import Failure, Outcome, PhaseRecord, Receipt
from receipts.storage.store import Store
from router.config.loader import Config
from router.engine.state import COMPLETE, Job, Report, Status
from router.engine.workspace.integration import Landing
from router.errors import Exit, FailureKind, failure
from router.gsd.plans import VERIFICATION, Plan
from router.runs.prepare import refused
from router.runs.request import Request

UNJUDGED = Failure(
    kind=FailureKind.UNJUDGED,
    message="the run was interrupted after the agent had finished",
    fix="run the command again: the agent's work is kept, and is judged then",
    exit_code=Exit.INTERRUPTED,
)


@frozen
class Ledger:
    config: Config
    report: Report
    run_id: str

    def record_for(self, plan: Plan, branch: str | None = None) -> PhaseRecord:
        report, is_plan = self.report, plan.id != VERIFICATION
        return PhaseRecord(
            run_id=self.run_id,
            phase=report.phase.number,
            directory=report.phase.directory.relative_to(self.config.project).as_posix(),
            plans=[job.id for job in report.plans if job.status != Status.SUPERSEDED],
            expected=[job.id for job in report.plans if job.selected],
            expects_verifier=report.verifier is not None,
            plan=plan.id if is_plan else None,
            plan_file=plan.file if is_plan else None,
            plan_sha256=plan.sha256 if is_plan else None,
            summary_file=plan.output if is_plan else None,
            branch=branch,
        )

    def get(self, receipt_id: str) -> Receipt | None:
        try:
            return Store(self.config.project).get(receipt_id)
        except ReceiptError:
            return None

    def save(self, receipt: Receipt) -> None:
        Store(self.config.project).save(receipt, self.config.environ)

    def last_attempts(self) -> dict[str, Receipt]:
        """By plan, from before this process. Those that a kill left `running` are closed."""
        found: dict[str, Receipt] = {}
        for receipt in takewhile(lambda one: one.id >= self.run_id, Store(self.config.project)):
            if not receipt.phase or receipt.phase.run_id != self.run_id:
                continue
            if receipt.outcome == "running":
                cause = (
                    UNJUDGED if receipt.cli.finished else failure(FailureKind.INTERRUPTED, "killed")
                )
                self.close(receipt, "interrupted", cause)
            if receipt.outcome != "refused":
                found.setdefault(receipt.phase.plan or VERIFICATION, receipt)
        return found

    def refuse(self, job: Job, last: dict[str, Receipt]) -> None:
        """For a job that never reached an agent. Else the gate would judge some earlier run.

        Not after an attempt that may yet be judged again, which must stay the plan's last.
        """
        if job.failure and not job.receipts and job.id not in last:
            request = Request(agent=job.agent, prompt="", phase=self.record_for(job.plan))
            job.receipts.append(refused(request, job.failure))
            self.save(job.receipts[0])

    def renew(self, receipt: Receipt, plan: Plan) -> None:
        """For work that is judged again: its receipt now speaks for this run, and what is left."""
        assert receipt.phase
        before, now = receipt.phase, self.record_for(plan)
        left = {job.id for job in self.report.plans if job.status not in COMPLETE}
        before.expected = list(
            dict.fromkeys([*now.expected, *filter(left.__contains__, before.expected)])
        )
        before.plans = now.plans
        before.expects_verifier |= now.expects_verifier

    def close(self, receipt: Receipt, outcome: Outcome, cause: Failure | None) -> None:
        receipt.outcome, receipt.failure = outcome, cause
        self.save(receipt)

    def succeed(self, receipt: Receipt, landing: Landing) -> None:
        assert receipt.phase
        result = {"gate" if receipt.phase.plan else "verdict": landing.gate}
        receipt.phase = receipt.phase.model_copy(update={"merge_commit": landing.commit, **result})
        self.close(receipt, "succeeded", None)

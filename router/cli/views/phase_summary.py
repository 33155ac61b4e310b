"""The closing summary of a phase run."""

import sys

from receipts.reports import phrases
from receipts.reports.text import table
from receipts.schema import Failure
from router.cli.common import explain, printable
from router.engine.state import COMPLETE, Job, Report, Status

HEADER = ("plan", "result", "lane", "model", "proof", "time", "tokens")


def summarize(report: Report, to_stderr: bool = False) -> None:
    rows = [row for job in report.everything for row in _rows(job)]
    done = sum(job.status in COMPLETE for job in report.plans)
    facts = [f"{done} of {phrases.count(len(report.plans), 'plan')} done"]
    facts += [f"verdict {report.verdict}"] if report.verdict else []
    facts += [f"tokens {phrases.tokens(report.usage)}"] if report.usage else []
    facts += [f"estimated cost {phrases.cost(report.cost)}"] if report.cost else []
    text = f"{table(HEADER, rows, fold=3)}\n\nPhase {report.phase.number}: {'; '.join(facts)}"
    print(printable(text), file=sys.stderr if to_stderr else sys.stdout, flush=True)
    for job in report.everything:
        # One that waits for a failed plan has nothing to add.
        if job.selected and job.failure and (job.failure.fix or job.status != Status.BLOCKED):
            explain(_about(job.id, job.failure))
    if report.failure:
        explain(report.failure)


def _rows(job: Job) -> list[tuple[str, ...]]:
    """One for each attempt."""
    result = job.result if job.result not in (None, "passed") else job.status
    rows: list[tuple[str, ...]] = []
    for receipt in job.receipts:
        used = receipt.usage and receipt.usage.input_tokens + receipt.usage.output_tokens
        rows.append(
            (
                job.id,
                str(result) if receipt is job.receipt else receipt.outcome,
                job.lane if job.cross_ai else phrases.lane(receipt),
                phrases.model(receipt),
                phrases.proof(receipt),
                phrases.duration(receipt.duration_s),
                f"{used:,}" if used else phrases.NOTHING,
            )
        )
    return rows or [(job.id, job.status, *[phrases.NOTHING] * (len(HEADER) - 2))]


def _about(plan: str, failure: Failure) -> Failure:
    message = f"{plan}: {phrases.problem(failure)}"
    return failure.model_copy(update={"message": message, "where": None})

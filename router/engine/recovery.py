"""Finish what a killed run left half done, before anything new starts."""

import json

from receipts.front_matter import FrontMatter
from router.config.loader import Config
from router.engine.attempt import Life, Session
from router.engine.state import Job, Report, Status
from router.engine.workspace.choose import checkout_for
from router.engine.workspace.integration import Landing, unfinished_run
from router.engine.workspace.repository import Repo
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.plans import VERIFICATION, Plan


def return_checkout(config: Config, repo: Repo) -> None:
    """Put the user's checkout back on their branch, if a plan was running in it."""
    earlier = unfinished_run(repo)
    for path in repo.notes.glob("plan-*.json"):
        if earlier and (stay := json.loads(path.read_bytes()).get("in_place")):
            plan = Plan(id=stay["id"], file="", output=stay["output"], front=FrontMatter("", {}))
            checkout = checkout_for(config, earlier, plan, in_place=True)
            try:
                checkout.leave()
            except ModelbindError as error:
                raise TryLaterError(
                    FailureKind.CHECKOUT_STUCK,
                    f"your checkout is still on {checkout.branch}: {error.failure.message}",
                    fix="commit its work there, and run the command again",
                ) from None


async def finish_landings(session: Session, report: Report, landings: dict[str, Landing]) -> None:
    """Record and clean up after plans that were merged just before the end."""
    for job in report.everything:
        if (landing := landings.get(job.id)) and _is_current(job, report, landings):
            await _finish(session, job, landing)


def _is_current(job: Job, report: Report, landings: dict[str, Landing]) -> bool:
    """A verdict stands only if no plan has been merged since, or is about to be."""
    if job.id != VERIFICATION:
        return job.status == Status.DONE
    return next(reversed(landings)) == VERIFICATION and not any(p.selected for p in report.plans)


async def _finish(session: Session, job: Job, landing: Landing) -> None:
    life = Life(session, job)
    life.landing, life.receipt = landing, session.ledger.get(landing.receipt_id)
    job.receipts += filter(None, [life.receipt])
    is_recorded = life.receipt is not None and life.receipt.outcome == "succeeded"
    cause = await life.live(Status.CLEANING if is_recorded else Status.RECORDING)
    job.status, job.result = Status.DONE, landing.gate
    if cause:
        job.selected = True
        job.stop(Status.FAILED, cause)
    session.watch()

"""Run a phase, from its lock to the fast-forward of the user's branch."""

from contextlib import ExitStack

from attrs import evolve

from receipts.schema import Failure, Source
from router.config.loader import Config
from router.engine.attempt import Session
from router.engine.records import Ledger
from router.engine.recovery import finish_landings, return_checkout
from router.engine.requests import Bindings
from router.engine.scheduler import Scheduler
from router.engine.shell import blocking
from router.engine.state import COMPLETE, QUEUED, Options, Report, Status, Watch
from router.engine.workspace import documents
from router.engine.workspace.integration import begin, require_idle
from router.engine.workspace.layout import layout_of
from router.engine.workspace.lock import sole_run, sole_user_of_checkout
from router.engine.workspace.merger import Merger
from router.engine.workspace.repository import Repo, checkout_notices, open_repo
from router.errors import Exit, FailureKind, ModelbindError, PlanError
from router.gsd.phases import Phase, find_phase
from router.gsd.progress import commit_progress, write_progress
from router.gsd.prompts import Prompts
from router.gsd.source import survey
from router.gsd.switching import switch_to
from router.lanes.nested_run import require_network_access
from router.system.environment import marked
from router.system.signals import until_signalled


def execute_phase(
    config: Config, phase: str, options: Options | None = None, watch: Watch | None = None
) -> Report:
    """Raises a refusal that comes before any work. After that, failures are in the report.

    On Ctrl-C the agents are ended, their work is kept, and KeyboardInterrupt follows.
    """
    require_network_access(config.environ)
    options, found = options or Options(), find_phase(config.planning, phase)
    watch = watch or (lambda report: None)
    with ExitStack() as locks:
        repo = locks.enter_context(sole_run(open_repo(config, layout_of(config, found))))
        config = evolve(config, environ=marked(config.environ, repo.marker))
        return_checkout(config, repo)
        session, report = _prepare(config, repo, found, options, watch)
        if any(job.in_place for job in report.everything if job.status in QUEUED):
            locks.enter_context(sole_user_of_checkout(repo))
            require_idle(repo.main)
        if (branch := report.target_branch) and branch != repo.main.branch():
            notice = switch_to(config, repo.main, found, branch)
            session, report = _prepare(config, repo, found, options, watch)
            report.notices.append(notice)
        report.notices += checkout_notices(repo, report)
        session.watch()
        try:
            until_signalled(_work(session, report))
        finally:
            session.merger.close()
        if report.failure is None and not _is_unrecorded(report):
            session.integration.close()
    return report


def _prepare(
    config: Config, repo: Repo, phase: Phase, options: Options, watch: Watch
) -> tuple[Session, Report]:
    """Read the phase, and preflight every binding that the run can use."""
    integration = begin(repo)
    documents.release(repo, "HEAD")  # the user may have merged by hand
    report = survey(config, phase, repo.layout, options, integration.earlier())
    if not report.plans:
        fix = f"plan it with GSD; a plan is a file such as {phase.number}-01-PLAN.md"
        raise PlanError(FailureKind.NO_PLANS, f"{phase.directory} holds no plans", fix=fix)
    report.run_id = integration.run_id
    ledger = Ledger(config, report, integration.run_id)
    last = ledger.last_attempts()
    bindings = Bindings(config, options, repo.layout, Prompts(config, phase, options.auto))
    passed: set[tuple[str, str | None]] = set()
    for job in (job for job in report.everything if job.status in QUEUED):
        try:
            bindings.preflight(job, passed)
        except ModelbindError as error:
            job.stop(Status.REFUSED, error.failure)
            ledger.refuse(job, last)
            watch(report)
            raise
    session = Session(
        config=config,
        bindings=bindings,
        integration=integration,
        merger=Merger(config, integration, report.notices),
        ledger=ledger,
        watch=lambda: watch(report),
        last=last,
    )
    return session, report


async def _work(session: Session, report: Report) -> None:
    landings = await blocking(session.integration.landings)
    if not await blocking(session.integration.open):
        await blocking(session.merger.take_in_users_commits)
    await finish_landings(session, report, landings)
    await Scheduler(session, report).run()
    _take_verdict(report)
    try:
        await blocking(_hand_over, session, report)
        _record_refusals(session, report)
    except ModelbindError as error:
        report.failure = error.failure
    except OSError as error:
        fix = "run the command again"
        report.failure = Failure(
            kind=FailureKind.IO, message=str(error), fix=fix, exit_code=Exit.FAILED
        )


def _take_verdict(report: Report) -> None:
    verifier = report.verifier
    if not verifier or verifier.status != Status.DONE:
        return
    report.verdict, where = verifier.result, Source(file=verifier.plan.output)
    if report.verdict == "gaps_found":
        verifier.failure = Failure(
            kind=FailureKind.GAPS_FOUND,
            message="the verifier found gaps",
            fix="plan their closure with GSD, then run this with --gaps-only",
            where=where,
            exit_code=Exit.FAILED,
        )
    elif report.verdict == "human_needed":
        verifier.failure = Failure(
            kind=FailureKind.NEEDS_PERSON,
            message="the verifier needs a person to check the work",
            fix="go through the checks in its report, then set its status to passed",
            where=where,
            exit_code=Exit.TRY_LATER,
        )


def _hand_over(session: Session, report: Report) -> None:
    # Runs of single plans on separate runners would all change the same lines, and conflict.
    tracks = all(job.status in COMPLETE for job in report.plans) or (
        not session.bindings.options.plans and any(job.result for job in report.plans)
    )
    if tracks:
        commit_progress(session.config, session.merger, report)
    session.integration.deliver()
    if tracks:
        write_progress(session.config, session.merger, report)


def _record_refusals(session: Session, report: Report) -> None:
    for job in report.everything:
        tried = job.status in (Status.FAILED, Status.REFUSED)
        if job.selected and (tried or not report.receipts):
            session.ledger.refuse(job, session.last)
    session.watch()


def _is_unrecorded(report: Report) -> bool:
    return any(job.result and job.status != Status.DONE for job in report.everything)

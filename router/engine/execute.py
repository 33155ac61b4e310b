"""Run a source's tasks, from taking the lock to moving the user's branch."""

from contextlib import AsyncExitStack, suppress

from attrs import evolve

from receipts.records import Failure
from router.config.loader import Config
from router.engine.binder import Options, TaskBinder
from router.engine.delivery import deliver, follow_user
from router.engine.preview import initial_report
from router.engine.recovery import collect_branches, finish_merges, restore_checkout
from router.engine.report import Board, Report
from router.engine.scheduler import Scheduler
from router.engine.session import Session
from router.engine.source import TaskSource
from router.engine.task import COMPLETE, QUEUED, STUCK, Status, TaskKind
from router.engine.task_receipts import TaskReceipts
from router.engine.workspace import documents
from router.engine.workspace.clone import clones_of
from router.engine.workspace.integration import Integration, begin, require_idle
from router.engine.workspace.lock import checkout_lock, run_lock
from router.engine.workspace.merger import Merger
from router.engine.workspace.repository import Repo, open_repo
from router.errors import FailureKind, ModelbindError, system_failure
from router.errors import failure as run_failure
from router.events import Notice, Watch, ignore
from router.lanes.nested_run import require_network_access
from router.runs.confine import area_of, confine
from router.system.cancellation import in_background, in_thread
from router.system.environment import marked

MOST_ROUNDS = 10
"""How often, in all, a run catches up with the user's branch and verifies before it gives up."""


async def execute(
    config: Config, source: TaskSource, options: Options, watch: Watch = ignore
) -> Report:
    """Run every task that can run, resuming an unfinished run if there is one.

    A refusal that comes before any work is raised. After that, failures are in the report.
    A cancellation ends the agents and keeps their work.
    """
    require_network_access(config.environ)
    await in_thread(confine, config, area_of(config, config.project))  # raises with no mechanism
    async with AsyncExitStack() as stack:
        repo = await in_thread(open_repo, config, source)
        repo = await stack.enter_async_context(run_lock(repo))
        config = evolve(config, environ=marked({**repo.identity, **config.environ}, repo.marker))
        binder = TaskBinder(config, source, options, repo.layout)
        await in_thread(restore_checkout, config, repo)
        await in_thread(collect_branches, repo)

        integration, report = await _read_tasks(binder, repo, watch)
        if any(state.in_place for state in report.tasks if state.status in QUEUED):
            stack.enter_context(checkout_lock(repo))
            await in_thread(require_idle, repo.checkout)
        if switched := await in_thread(source.prepare_checkout, repo.checkout):
            # The other branch may have other tasks.
            integration, report = await _read_tasks(binder, repo, watch)
            report = report.with_notices(switched)
        report = report.with_notices(
            *await in_thread(integration.repo.checkout_notices, report.work)
        )

        session = await _open_session(binder, integration, report, watch)
        failure = await _run_to_the_end(session)
        return evolve(session.board.report(), failure=failure)


async def _read_tasks(binder: TaskBinder, repo: Repo, watch: Watch) -> tuple[Integration, Report]:
    """Ask the source for its tasks, and preflight every model that they can use."""
    integration = await in_thread(begin, repo)
    await in_thread(documents.release_summaries, repo, "HEAD")  # the user may have merged by hand
    unfinished = await in_thread(integration.unfinished)
    report = await in_thread(
        initial_report, binder.config, binder.source, binder.options, unfinished
    )
    tasks = list(report.tasks)
    integration.repo = await in_thread(repo.with_nested, [state.task for state in tasks])
    for path, nested in integration.repo.nested.items():
        integration.nested[path] = await in_thread(begin, nested)
    for at, state in enumerate(tasks):
        if state.status not in QUEUED:
            continue
        try:
            tasks[at] = binder.bound(state)
            await in_background(binder.preflight, tasks[at])
        except ModelbindError as error:
            tasks[at] = tasks[at].stopped(Status.REFUSED, error.failure)
            # The refusal is shown and stored as any other failure of a task is.
            report = evolve(report, tasks=tuple(tasks))
            session = await _open_session(binder, integration, report, watch)
            session.receipts.refuse(state.id)
            raise
    return integration, evolve(report, tasks=tuple(tasks), run_id=integration.run_id)


async def _open_session(
    binder: TaskBinder, integration: Integration, report: Report, watch: Watch
) -> Session:
    config, source, board = binder.config, binder.source, Board(report, watch)
    receipts = TaskReceipts(config, source, board, integration.run_id)
    await in_thread(receipts.load_earlier)
    return Session(
        config=config,
        source=source,
        board=board,
        binder=binder,
        receipts=receipts,
        integration=integration,
        merger=Merger(
            config, integration, board.notice, allow_failing_base=binder.options.allow_failing_base
        ),
    )


async def _run_to_the_end(session: Session) -> Failure | None:
    """Returns what went wrong with the run as a whole."""
    journal, failure = session.integration.repo.journal, None
    try:
        await in_thread(session.receipts.begin_run, journal)
        await in_thread(session.integration.open)
        try:
            await _take_steps(session)
        finally:
            await in_thread(_tidy, session)
    except ModelbindError as error:
        failure = error.failure
    except OSError as error:
        failure = system_failure(error, fix="run the command again")
    except BaseException:
        is_shown = any(one.outcome == "interrupted" for one in session.board.report().receipts)
        session.receipts.end_run(
            journal, None if is_shown else run_failure(FailureKind.INTERRUPTED)
        )
        raise
    await in_thread(session.receipts.end_run, journal, failure)
    return failure


async def _take_steps(session: Session) -> None:
    integration, board = session.integration, session.board
    scheduler = Scheduler(session, board.report().jobs)
    await finish_merges(session, await in_thread(integration.merges))
    if await in_thread(integration.user_has_moved):
        await follow_user(session)
    if any(state.status == Status.READY for state in board.report().work):
        if board.report().commands:
            board.watch(Notice("setting up and testing your branch, before any agent starts"))
        await session.merger.test_base()
    await scheduler.run(TaskKind.WORK)
    # The verifier judges, and the user gets, the work on top of their branch as it is by then.
    for _ in range(MOST_ROUNDS):
        verifier = board.report().verifier
        if await in_thread(integration.user_has_moved):
            await follow_user(session)
        elif verifier and verifier.status == Status.READY:
            await scheduler.run(TaskKind.VERIFY)
        else:
            break
    else:
        raise integration.undelivered("it keeps moving")
    await deliver(session)
    session.receipts.refuse_unstarted()


def _tidy(session: Session) -> None:
    integration, states = session.integration, session.board.tasks
    session.merger.close()
    # So that the user can merge their branch there, with all that was delivered to it.
    for clone in clones_of(integration.repo):
        with suppress(ModelbindError, OSError):  # the next run reports it
            clone.refresh()
    # A later run needs the branch in order to record a task that is merged but not done.
    is_recorded = not any(state.result and state.status != Status.DONE for state in states)
    was_cut_short = any(state.status not in (*QUEUED, *COMPLETE, *STUCK) for state in states)
    if is_recorded and not (was_cut_short or integration.has_undelivered()):
        integration.close()

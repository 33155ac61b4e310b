"""What a run of a phase would do. It changes nothing."""

from router.config.loader import Config
from router.engine.requests import Bindings
from router.engine.state import COMPLETE, QUEUED, Options, Report, Status
from router.engine.workspace.layout import Layout, layout_of
from router.errors import FailureKind, ModelbindError
from router.gsd.phases import find_phase
from router.gsd.prompts import Prompts
from router.gsd.source import Earlier, survey


def preview_phase(
    config: Config, phase: str, options: Options | None = None, *, check: bool = False
) -> Report:
    """`check` adds preflight. A refusal that would stop the run is the report's `failure`."""
    options, found = options or Options(), find_phase(config.planning, phase)
    layout = layout_of(config, found)
    report = survey(config, found, layout, options, _earlier(config, layout))
    report.is_preview = True
    bindings = Bindings(config, options, layout, Prompts(config, found, options.auto))
    passed: set[tuple[str, str | None]] = set()
    for job in report.everything:
        if job.status in COMPLETE:
            continue
        try:
            job.receipts += filter(None, [bindings.show(job)])
            if check and job.status in QUEUED:
                bindings.preflight(job, passed)
        except ModelbindError as error:
            if job.status not in QUEUED:
                continue
            job.failure = error.failure
            # A run in a terminal asks for the lane.
            if check or error.failure.kind != FailureKind.NO_LANE:
                job.status, report.failure = Status.REFUSED, report.failure or error.failure
    if check:
        from router.engine.workspace.repository import checkout_notices, open_repo

        report.notices += checkout_notices(open_repo(config, layout), report)
    return report


def _earlier(config: Config, layout: Layout) -> Earlier:
    if not layout.worktrees.is_dir():  # no unfinished run, so no need to start git
        return Earlier()
    from router.engine.workspace.integration import unfinished_run
    from router.engine.workspace.repository import open_repo

    run = unfinished_run(open_repo(config, layout))
    return run.earlier() if run else Earlier()

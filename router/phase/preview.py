"""What a run of a phase would do. It changes nothing."""

from collections.abc import Collection

from router.config.loader import Config
from router.errors import ModelbindError
from router.phase.bindings import Bindings
from router.phase.layout import Layout, layout_of
from router.phase.locate import find_phase
from router.phase.prompts import Prompts
from router.phase.report import COMPLETE, QUEUED, Options, Report, Status
from router.phase.survey import survey


def preview_phase(
    config: Config, phase: str, options: Options | None = None, *, check: bool = False
) -> Report:
    """`check` adds preflight. A refusal that would stop the run is the report's `failure`."""
    options, found = options or Options(), find_phase(config.planning, phase)
    layout = layout_of(config, found)
    merged = _merged_earlier(config, layout)
    report = survey(config, found, layout, options, merged, is_unverified=bool(merged))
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
            if check or error.failure.kind != "no-lane":
                job.status, report.failure = Status.REFUSED, report.failure or error.failure
    if check:
        from router.phase.repo import checkout_notices, open_repo

        report.notices += checkout_notices(open_repo(config, layout), report)
    return report


def _merged_earlier(config: Config, layout: Layout) -> Collection[str]:
    if not layout.worktrees.is_dir():  # no unfinished run, so no need to start git
        return ()
    from router.phase.integration import unfinished_run
    from router.phase.repo import open_repo

    earlier = unfinished_run(open_repo(config, layout))
    return earlier.landings() if earlier else ()

"""Decide what a run has to do. The preview and the run share this."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from attrs import frozen

from receipts.front_matter import FrontMatter
from receipts.schema import Failure, Source
from router.config.loader import Config
from router.engine.state import COMPLETE, QUEUED, STUCK, Job, Options, Report, Status
from router.engine.workspace.layout import PLAN_TRAILER, Layout, submodule_paths
from router.engine.workspace.toolchain import toolchain
from router.errors import Exit, FailureKind, TryLaterError, UsageError
from router.gsd.branches import target_branch
from router.gsd.graph import build_graph, critical_path, remaining_work
from router.gsd.phases import Phase, natural
from router.gsd.plans import (
    VERIFICATION,
    Names,
    Plan,
    covers,
    names_in,
    objection,
    read_plans,
    status_of,
    summaries_in,
    wave_name,
)
from router.system.git import attempt

DEFAULT_JOBS = 4


@frozen
class Earlier:
    """What git holds of an unfinished run."""

    merged: Collection[str] = ()
    """The plans that it merged, but may not have handed over."""
    branches: Collection[str] = ()
    uncommitted: Collection[str] = ()
    """The planning files of the user's checkout that are in no commit."""


def survey(
    config: Config,
    phase: Phase,
    layout: Layout,
    options: Options,
    earlier: Earlier,
) -> Report:
    graph = build_graph(phase, read_plans(config.project, phase), options.barrier)
    use_worktrees = config.settings.workflow.use_worktrees
    modules = [
        os.path.relpath(layout.root / path, config.project) for path in submodule_paths(layout.root)
    ]
    jobs = [
        Job(
            plan=plan,
            agent="gsd-executor",
            status=Status.SUPERSEDED if plan.superseded else Status.WAITING,
            wave=graph.waves[plan.id],
            waits=graph.waits[plan.id],
            in_place=not use_worktrees or _touches(plan, modules),
        )
        for plan in graph.plans
    ]
    notices = [*graph.notices, *_mark_finished(phase, layout, jobs, earlier)]
    _select(phase, jobs, options)
    settle(jobs)
    priority = remaining_work(graph, {job.id for job in jobs if job.status in QUEUED})
    report = Report(
        phase=phase,
        plans=jobs,
        verifier=None,
        jobs=_width(config, options),
        steps=toolchain(config, config.project),
        priority=priority,
        critical_path=critical_path(graph, priority),
        notices=notices,
        target_branch=target_branch(config, phase),
    )
    if not jobs:
        report.notices.append(f"{phase.directory.name} holds no plans")
    if not use_worktrees:
        report.steps.pop("setup", None)
    _add_verifier(config, report, layout, options, earlier)
    return report


def settle(jobs: list[Job]) -> None:
    """Make each queued plan ready, waiting or blocked."""
    by_id = {job.id: job for job in jobs}
    for job in jobs:
        if job.status not in QUEUED:
            continue
        awaited = [by_id[name] for name in job.waits if by_id[name].status not in COMPLETE]
        if cause := next((other for other in awaited if other.status in STUCK), None):
            job.stop(Status.BLOCKED, _blocked_by(cause, job.waits[cause.id]))
        else:
            job.status = Status.WAITING if awaited else Status.READY


def _blocked_by(cause: Job, reason: str) -> Failure:
    state = {
        Status.FAILED: "failed",
        Status.SKIPPED: "is not done, and not part of this run",
        Status.NEEDS_PERSON: "needs a person",
    }.get(cause.status, f"is {cause.status}")
    fix = None if cause.selected else f"finish {cause.id} first"
    message = f"waits for {cause.id} ({reason}), which {state}"
    return Failure(kind=FailureKind.BLOCKED, message=message, fix=fix, exit_code=Exit.TRY_LATER)


def _halt(job: Job, summary: str, message: str, fix: str) -> None:
    cause = TryLaterError(FailureKind.HALTED, message, fix=fix, where=Source(file=summary))
    job.stop(Status.HALTED, cause.failure)


def _mark_finished(phase: Phase, layout: Layout, jobs: list[Job], earlier: Earlier) -> list[str]:
    """Returns notices."""
    summaries, notices = summaries_in(phase.directory), []
    for job in jobs:
        summary, branch = summaries.get(job.id), layout.branch(job.id)
        shown = summary.relative_to(layout.project).as_posix() if summary else ""
        is_unmerged = branch in earlier.branches and job.id not in earlier.merged
        if job.plan.superseded:
            pass
        elif summary and (problem := objection(summary)):
            fix = "finish the work and correct the summary, or delete it to run the plan again"
            _halt(job, shown, f"its summary reports {problem}", fix)
        elif is_unmerged and shown in earlier.uncommitted:
            # A failed agent may have written it there, by an absolute path or through a link.
            fix = (
                "delete the summary to go on from that branch; or, if the work was done "
                "some other way, remove the branch and its worktree"
            )
            _halt(job, shown, f"it has a summary, but {branch} was never merged", fix)
        elif summary or job.id in earlier.merged:
            job.status = Status.DONE
        if is_unmerged and job.status in COMPLETE:
            notices.append(f"{job.id} is {job.status}, and {branch} was never merged")
    return notices


def _select(phase: Phase, jobs: list[Job], options: Options) -> None:
    names = Names(phase, (job.id for job in jobs))
    named = {_one_plan(names, name, jobs) for name in options.plans}
    wave = None if options.wave is None else _open_wave(jobs, str(options.wave))
    for job in jobs:
        job.selected = (
            job.status not in COMPLETE
            and (not named or job.id in named)
            and wave in (None, job.wave)
            and (job.plan.gap_closure or not options.gaps_only)
        )
        if job.status == Status.WAITING and not job.selected:
            job.status = Status.SKIPPED
        elif job.status == Status.WAITING and not (job.plan.autonomous or options.auto):
            job.stop(Status.NEEDS_PERSON, _for_a_person(job.plan))


def _for_a_person(plan: Plan) -> Failure:
    return Failure(
        kind=FailureKind.NEEDS_PERSON,
        message="it has checkpoints for a person",
        fix=f"do it in a GSD session, which writes {plan.output}, and run this again; "
        "or pass --auto to let the agent answer them",
        where=plan.front.where("autonomous"),
        exit_code=Exit.TRY_LATER,
    )


def _one_plan(names: Names, name: str, jobs: list[Job]) -> str:
    found = names.find(name)
    if len(found) != 1:
        choices = ", ".join(found or (job.id for job in jobs))
        problem = "could mean several plans" if found else "names no plan of this phase"
        raise UsageError(
            FailureKind.UNKNOWN_PLAN, f"--plan {name} {problem}", fix=f"choose from {choices}"
        )
    return found[0]


def _open_wave(jobs: list[Job], given: str) -> str:
    wave = wave_name(given)
    waves = sorted({job.wave for job in jobs}, key=natural)
    if wave is None or wave not in waves:
        fix = f"choose from {', '.join(waves)}"
        raise UsageError(FailureKind.UNKNOWN_WAVE, f"this phase has no wave {given}", fix=fix)
    earlier = waves[: waves.index(wave)]
    if behind := [job for job in jobs if job.wave in earlier and job.status not in COMPLETE]:
        raise TryLaterError(
            FailureKind.EARLIER_WAVE,
            f"wave {wave} must wait for {', '.join(job.id for job in behind)}",
            fix=f"run --wave {behind[0].wave} first",
        )
    return wave


def _width(config: Config, options: Options) -> int:
    parallel = config.settings.parallelization
    if options.jobs is not None and options.jobs < 1:
        raise UsageError(FailureKind.USAGE, f"jobs is {options.jobs}", fix="give 1 or more")
    if not config.settings.workflow.use_worktrees:
        return 1
    return options.jobs or (
        (parallel.max_concurrent_agents or DEFAULT_JOBS) if parallel.enabled else 1
    )


def _touches(plan: Plan, submodules: list[str]) -> bool:
    return any(covers(module, entry) for module in submodules for entry in plan.files)


def _add_verifier(
    config: Config, report: Report, layout: Layout, options: Options, earlier: Earlier
) -> None:
    phase, jobs = report.phase, report.plans
    names = sorted(name for name in names_in(phase.directory) if name.endswith("VERIFICATION.md"))
    own = f"{phase.number}-VERIFICATION.md"
    name = own if own in names or not names else names[0]
    # A report in the checkout then predates the unfinished run's work.
    is_unverified = bool(earlier.merged) or layout.branch(VERIFICATION) in earlier.branches
    if not is_unverified and all(job.status in COMPLETE for job in jobs):
        report.verdict = status_of(phase.directory / name)
    if report.verdict == "passed" and is_outdated(phase.directory / name, layout, config.environ):
        report.verdict = None
        report.notices.append(f"{name} does not count: a plan was merged after it was written")
    wanted = options.verify and config.settings.workflow.verifier and report.verdict != "passed"
    if wanted and jobs and all(job.selected or job.status in COMPLETE for job in jobs):
        folder = phase.directory.relative_to(config.project).as_posix()
        front = FrontMatter(folder, {})
        report.verdict = None
        report.verifier = Job(
            plan=Plan(id=VERIFICATION, file=folder, output=f"{folder}/{name}", front=front),
            agent="gsd-verifier",
            status=Status.WAITING,
            waits={job.id: "all plans first" for job in jobs if job.selected},
            selected=True,
            in_place=not config.settings.workflow.use_worktrees,
        )
        settle(report.everything)


def is_outdated(report: Path, layout: Layout, environ: Mapping[str, str]) -> bool:
    def ask(*args: str) -> list[str]:
        return attempt(report.parent, *args, environ=environ).stdout.split()

    def newest(*which: str) -> list[str]:
        return ask("log", "-1", "--no-show-signature", "--format=%H", "--basic-regexp", *which)

    merges = f"--grep=^{PLAN_TRAILER}: {layout.key}/"
    # A verifier may well write the same report again, so its merge counts as well as the file.
    later = ["HEAD", "--not", *newest(f"{merges}{VERIFICATION}$")]
    if ask("ls-files", report.name) and not ask("diff", "--name-only", "HEAD", "--", report.name):
        later += newest("--", report.name)
    else:
        later.append(f"--since=@{int(report.stat().st_mtime)}")
    # Work that was squashed, or done without modelbind, shows only by its summary.
    new_summaries = ("--find-renames", "--diff-filter=A", *later, "--", "*SUMMARY.md")
    return bool(newest(merges, *later) or newest(*new_summaries))

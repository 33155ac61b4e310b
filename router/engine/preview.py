"""Work out what a run has to do, without changing anything. A real run begins with this too."""

import os
from contextlib import suppress

from attrs import evolve

from router.config.loader import Config
from router.engine.binder import Options, TaskBinder
from router.engine.graph import critical_path, ordered_with_waits, with_readiness
from router.engine.report import Report
from router.engine.source import TaskSource, Unfinished
from router.engine.task import COMPLETE, QUEUED, Status, TaskKind, TaskState
from router.engine.workspace.layout import Layout, layout_of
from router.engine.workspace.provided import provided_settings
from router.engine.workspace.toolchain import project_commands
from router.errors import FailureKind, ModelbindError, UsageError
from router.system.git import Tree, checkout_root, git_dirs, submodule_paths

DEFAULT_JOBS = 4


def preview_tasks(
    config: Config, source: TaskSource, options: Options, *, check: bool = False
) -> Report:
    """What `execute` would run. `check` adds preflight.

    A refusal that would stop the run is the report's `failure`.
    """
    layout = layout_of(config, source.key)
    report = initial_report(config, source, options, _unfinished(config, source, layout))
    binder = TaskBinder(config, source, options, layout)
    tasks = tuple(_previewed(binder, state, check) for state in report.tasks)
    refusals = [state.failure for state in tasks if state.status == Status.REFUSED]
    report = evolve(report, tasks=tasks, is_preview=True, failure=next(iter(refusals), None))
    if config.settings.workflow.use_worktrees:
        with suppress(ModelbindError):  # a preview needs no repository
            checkout = Tree(layout.root, layout.project, config.environ)
            provided = provided_settings(checkout)
            for at in (it for it in config.settings.sub_repos if git_dirs(config.project / it)):
                provided += [f"{at}/{path}" for path in provided_settings(checkout.submodule(at))]
            report = evolve(report, provided=tuple(provided))
    if check:
        from router.engine.workspace.repository import open_repo

        report = report.with_notices(*open_repo(config, source).checkout_notices(report.work))
    return report


def initial_report(
    config: Config, source: TaskSource, options: Options, unfinished: Unfinished
) -> Report:
    """The report of a run that has not begun: its tasks in order, and which of them are ready."""
    listed = source.tasks(unfinished)
    states = [_without_redoing(state, unfinished) for state in listed.tasks]
    root = checkout_root(config.project)
    submodules = [os.path.relpath(root / path, config.project) for path in submodule_paths(root)]
    ordered = ordered_with_waits(states, source.terms.task, submodules)
    tasks = with_readiness([_as_configured(config, state) for state in ordered])
    open_work = [s for s in tasks if s.status in QUEUED and s.task.kind is TaskKind.WORK]
    in_place = not config.settings.workflow.use_worktrees
    return Report(
        name=source.name,
        title=source.title,
        tasks=tuple(tasks),
        jobs=_jobs(config, options),
        commands=project_commands(config, config.project, with_setup=not in_place),
        critical_path=critical_path(open_work),
        notices=tuple(listed.notices),
        target_branch=listed.target_branch,
        verdict=listed.verdict,
    )


def _without_redoing(state: TaskState, unfinished: Unfinished) -> TaskState:
    """Work that an unfinished run has merged is done, and what is done is not selected."""
    if (
        state.status in QUEUED
        and state.task.kind is TaskKind.WORK
        and state.id in unfinished.merged
    ):
        state = evolve(state, status=Status.DONE)
    return evolve(state, selected=False) if state.status in COMPLETE else state


def _as_configured(config: Config, state: TaskState) -> TaskState:
    workflow = config.settings.workflow
    task = state.task if workflow.plan_checks else evolve(state.task, checks=())
    return evolve(state, task=task, in_place=not workflow.use_worktrees)


def _jobs(config: Config, options: Options) -> int:
    parallel = config.settings.parallelization
    if options.jobs is not None and options.jobs < 1:
        raise UsageError(FailureKind.USAGE, f"jobs is {options.jobs}", fix="give 1 or more")
    if not config.settings.workflow.use_worktrees:
        return 1
    configured = (parallel.max_concurrent_agents or DEFAULT_JOBS) if parallel.enabled else 1
    return options.jobs or configured


def _previewed(binder: TaskBinder, state: TaskState, check: bool) -> TaskState:
    if state.status in COMPLETE:
        return state
    try:
        state = binder.bound(state)
        state = binder.previewed(state)
        if check and state.status in QUEUED:
            binder.preflight(state)
    except ModelbindError as error:
        if state.status not in QUEUED:
            return state
        # A real run in a terminal would ask for the lane.
        may_go_on = error.failure.kind == FailureKind.NO_LANE and not check
        return state.stopped(state.status if may_go_on else Status.REFUSED, error.failure)
    return state


def _unfinished(config: Config, source: TaskSource, layout: Layout) -> Unfinished:
    if not layout.worktrees.is_dir():  # there is no unfinished run, so git need not be started
        return Unfinished()
    from router.engine.workspace.integration import unfinished_run
    from router.engine.workspace.repository import open_repo

    integration = unfinished_run(open_repo(config, source))
    return integration.unfinished() if integration else Unfinished()

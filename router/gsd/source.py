"""A GSD phase as a source of tasks: its plans, and then its verifier."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from attrs import evolve, field, frozen

from receipts.records import Failure, Source
from router.config.loader import Config
from router.config.locations import PLANNING
from router.engine.binder import Options
from router.engine.report import Report
from router.engine.source import (
    AgentWork,
    Documents,
    ExternalAgent,
    ProgressUpdate,
    Review,
    TaskList,
    TaskSource,
    Terms,
    Unfinished,
)
from router.engine.task import COMPLETE, Status, Task, TaskKind, TaskState
from router.engine.workspace.layout import layout_of
from router.errors import BadDataError, Exit, FailureKind, TryLaterError, UsageError
from router.gsd import verification
from router.gsd.branches import switch_to, target_branch
from router.gsd.order import PlanNames, order_plans
from router.gsd.phases import find_phase, natural
from router.gsd.plans import Plan, objection, read_plans, summaries_in, wave_name
from router.gsd.prompts import Prompts
from router.gsd.review import REMEDIES, review_plan
from router.runs.request import of_type, option_that
from router.system.git import Tree, checkout_root


def _is_names(value: object) -> bool:
    if isinstance(value, str) or not isinstance(value, Collection):
        return False
    return all(isinstance(name, str) for name in value)


@frozen(kw_only=True)
class PhaseOptions(Options):
    """The flags of `execute-phase`."""

    wave: str | int | None = field(default=None, validator=of_type(str | int | None))
    plans: Collection[str] = field(default=(), validator=option_that(_is_names, "a list of str"))
    gaps_only: bool = field(default=False, validator=of_type(bool))
    barrier: bool = field(default=False, validator=of_type(bool))
    auto: bool = field(default=False, validator=of_type(bool))
    verify: bool = field(default=True, validator=of_type(bool))
    cross_ai: bool | None = field(default=None, validator=of_type(bool | None))


class PlanningFiles(Documents):
    folder = PLANNING

    def __init__(self, config: Config, phase_folder: str) -> None:
        self.committed = config.settings.commit_docs
        self._template, self._phase_folder = config.settings.executor_prompt, phase_folder

    def is_progress(self, path: str) -> bool:
        # GSD's commands write state.json as a copy of the other two.
        return self.holds(path) and path.endswith(("/STATE.md", "/ROADMAP.md", "/state.json"))

    def is_shared(self, path: str) -> bool:
        names = ("/requirements.md", "deferred-items.md", "user-setup.md")
        return self.holds(path) and path.lower().endswith(names)

    def is_settings(self, path: str) -> bool:
        is_template = self._template is not None and Path(self._template) == Path(path)
        return is_template or (self.holds(path) and path.endswith("/config.json"))

    def summaries(self, project: Path) -> dict[str, str]:
        found = summaries_in(project / self._phase_folder)
        return {plan: path.relative_to(project).as_posix() for plan, path in found.items()}


class PhaseSource(TaskSource):
    terms = Terms(
        task="plan",
        group="phase",
        files_key="files_modified",
        deletions_key="files_deleted",
        explanations="the summary's deviations",
        remedies=REMEDIES,
    )
    # Read by `tasks`, since they depend on the branch that is checked out.
    _plans: dict[str, Plan]
    _prompts: Prompts

    def __init__(
        self, config: Config, phase: str, options: PhaseOptions, *, may_be_empty: bool = False
    ) -> None:
        self._config, self._options, self._may_be_empty = config, options, may_be_empty
        self._phase = found = find_phase(config.planning, phase)
        self.name, self.title = found.number, found.slug
        self.location = found.directory.relative_to(config.project).as_posix()
        parts = found.directory.relative_to(checkout_root(config.project)).parts
        self.key = "+".join(p for p in parts if p not in (PLANNING, "workstreams", "phases"))
        self.documents = PlanningFiles(config, self.location)

    def tasks(self, unfinished: Unfinished) -> TaskList:
        config, phase, options = self._config, self._phase, self._options
        plans = read_plans(config.project, phase)
        self._plans = {plan.id: plan for plan in plans}
        order = order_plans(phase, plans, options.barrier)
        states, notices = self._find_finished(order.tasks, unfinished)
        states = self._select(states, order.blocked)
        if not plans and not self._may_be_empty:
            fix = f"plan it with GSD; a plan is a file such as {phase.number}-01-PLAN.md"
            raise BadDataError(FailureKind.NO_PLANS, f"{phase.directory} holds no plans", fix=fix)
        if not plans:
            notices.append(f"{phase.directory.name} holds no plans")
        self._prompts = Prompts(config, phase, options.auto)

        verifier = verification.verifier_task(config, phase)
        verdict, outdated = verification.standing_verdict(
            config, self.key, verifier, states, unfinished
        )
        is_wanted = options.verify and config.settings.workflow.verifier and verdict != "passed"
        if is_wanted and plans and all(s.selected or s.status in COMPLETE for s in states):
            states, verdict = [*states, TaskState(verifier)], None
        notices = [*order.notices, *notices, *outdated]
        return TaskList(states, notices, verdict, target_branch(config, phase))

    def prompt(self, task: Task, retry: str) -> str:
        return self._prompts.render(task, retry)

    def review(self, task: Task, work: AgentWork) -> Review:
        if task.kind is TaskKind.VERIFY:
            plans = [plan.task for plan in self._plans.values() if not plan.superseded]
            return verification.review_verifier(self._config, self.key, task, plans, work)
        return review_plan(self._plans[task.id], work, self.documents.summaries(work.project))

    def verdict_failure(self, task: Task, verdict: str) -> Failure | None:
        return verification.failure_of(task, verdict)

    def external_agent(self, task: Task, is_pinned: bool) -> ExternalAgent | None:
        if task.kind is TaskKind.VERIFY:
            return None
        wanted = self._options.cross_ai
        if wanted is None:
            is_on = self._config.settings.workflow.cross_ai_execution
            wanted = is_on and self._plans[task.id].cross_ai and not is_pinned
        if not wanted:
            return None
        from router.gsd.cross_ai import cross_ai_command, run_cross_ai  # they load the runner

        command = cross_ai_command(self._config, task, self._options, is_pinned)
        return ExternalAgent(lane="cross-ai", command=command, run=partial(run_cross_ai, task))

    def prepare_checkout(self, checkout: Tree) -> str | None:
        branch = target_branch(self._config, self._phase)
        if branch is None or branch == checkout.branch():
            return None
        return switch_to(self._config, checkout, self._phase, branch)

    def progress(self, report: Report) -> ProgressUpdate | None:
        from router.gsd.tracking import progress_update  # a preview has no use for it

        is_complete = all(state.status in COMPLETE for state in report.plans)
        has_merged = any(state.result for state in report.plans)
        # Runs of single plans on separate runners would all change the same lines, and conflict.
        if is_complete or (has_merged and not self._options.plans):
            update = progress_update(self._config.project, self._phase, report)
            if report.verifier or report.verdict != "passed":
                return update
            verifier = verification.verifier_task(self._config, self._phase)
            return verification.keeping_verdict(self._config, verifier, update)
        return None

    def _find_finished(
        self, tasks: list[Task], unfinished: Unfinished
    ) -> tuple[list[TaskState], list[str]]:
        """Each plan's state, from its summary and what an unfinished run left; and notices."""
        project, layout = self._config.project, layout_of(self._config, self.key)
        summaries = self.documents.summaries(project)
        states, notices = [], []
        for task in tasks:
            state, summary, branch = TaskState(task), summaries.get(task.id), layout.branch(task.id)
            is_unmerged = branch in unfinished.branches and task.id not in unfinished.merged
            if self._plans[task.id].superseded:
                state = evolve(state, status=Status.SUPERSEDED)
            elif summary and (problem := objection(project / summary)):
                fix = "finish the work and correct the summary, or delete it to run the plan again"
                state = _halted(state, summary, f"its summary reports {problem}", fix)
            elif summary and is_unmerged and summary in unfinished.uncommitted:
                # A failed agent may have written it there, by an absolute path or through a link.
                fix = (
                    "delete the summary to go on from that branch; or, if the work was done "
                    "some other way, remove the branch and its worktree"
                )
                state = _halted(
                    state, summary, f"it has a summary, but {branch} was never merged", fix
                )
            elif summary or task.id in unfinished.merged:
                state = evolve(state, status=Status.DONE)
            if is_unmerged and state.status in COMPLETE:
                notices.append(f"{task.id} is {state.status}, and {branch} was never merged")
            states.append(state)
        return states, notices

    def _select(self, states: list[TaskState], blocked: Mapping[str, Failure]) -> list[TaskState]:
        """Apply `--plan`, `--wave`, `--gaps-only` and `--auto`, and stop the `blocked` plans."""
        options, ids = self._options, [state.id for state in states]
        names = PlanNames(self._phase, ids)
        named = {_one_plan(names, name, ids) for name in options.plans}
        wave = None if options.wave is None else _open_wave(states, str(options.wave))
        result = []
        for state in states:
            plan = self._plans[state.id]
            selected = (
                state.status not in COMPLETE
                and (not named or state.id in named)
                and wave in (None, state.task.wave)
                and (plan.gap_closure or not options.gaps_only)
            )
            if state.status == Status.WAITING and not selected:
                state = evolve(state, status=Status.SKIPPED)
            elif state.status == Status.WAITING and state.id in blocked:
                state = state.stopped(Status.BLOCKED, blocked[state.id])
            elif state.status == Status.WAITING and not (plan.autonomous or options.auto):
                state = state.stopped(Status.NEEDS_PERSON, _needs_person(plan))
            result.append(evolve(state, selected=selected))
        return result


def _halted(state: TaskState, summary: str, message: str, fix: str) -> TaskState:
    error = TryLaterError(FailureKind.HALTED, message, fix=fix, where=Source(file=summary))
    return state.stopped(Status.HALTED, error.failure)


def _needs_person(plan: Plan) -> Failure:
    return Failure(
        kind=FailureKind.NEEDS_PERSON,
        message="it has checkpoints for a person",
        fix=f"do it in a GSD session, which writes {plan.task.output}, and run this again; "
        "or pass --auto to let the agent answer them",
        where=plan.front.where("autonomous"),
        exit_code=Exit.TRY_LATER,
    )


def _one_plan(names: PlanNames, name: str, ids: list[str]) -> str:
    found = names.find(name)
    if len(found) != 1:
        problem = "could mean several plans" if found else "names no plan of this phase"
        fix = f"choose from {', '.join(found or ids)}"
        raise UsageError(FailureKind.UNKNOWN_PLAN, f"--plan {name} {problem}", fix=fix)
    return found[0]


def _open_wave(states: list[TaskState], given: str) -> str:
    """The wave that the user means. Raises if an earlier one is unfinished."""
    wave = wave_name(given)
    waves = sorted({state.task.wave for state in states}, key=natural)
    if wave is None or wave not in waves:
        fix = f"choose from {', '.join(waves)}"
        raise UsageError(FailureKind.UNKNOWN_WAVE, f"this phase has no wave {given}", fix=fix)
    earlier = waves[: waves.index(wave)]
    if behind := [s.task for s in states if s.task.wave in earlier and s.status not in COMPLETE]:
        raise TryLaterError(
            FailureKind.EARLIER_WAVE,
            f"wave {wave} must wait for {', '.join(task.id for task in behind)}",
            fix=f"run --wave {behind[0].wave} first",
        )
    return wave

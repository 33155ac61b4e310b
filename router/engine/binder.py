"""Bind each task to a lane and a model, and build the request that runs its agent."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from attrs import Factory, define, evolve, field, frozen

from receipts.redaction.redact import redact
from router.binding.resolver import attempts, next_attempt, resolve
from router.config.loader import Config
from router.config.settings import Proof
from router.engine import promises
from router.engine.source import ExternalAgent, TaskSource
from router.engine.task import TaskState
from router.engine.workspace.layout import Layout
from router.errors import ModelbindError
from router.lanes.routing import route
from router.runs.preview import preview_run
from router.runs.request import Request, of_type, one_of

_WHERE = """\
Your workspace is {own}, a private clone of the user's checkout at {users}. Write nothing in the \
user's checkout. Where your instructions name a path under {users}, use the same path under {own}.
"""
_IN_PLACE = """\
You are in the user's own checkout, and they may edit files meanwhile. Commit each file that you \
change, by name, and no others.
"""
_UNKEPT = "These promises were not kept, or were not checked. Judge whether that matters:"


@frozen(kw_only=True)
class Options:
    """What a caller can choose for any source. None takes the value from the config."""

    jobs: int | None = field(default=None, validator=of_type(int | None))
    lane: str | None = field(default=None, validator=of_type(str | None))
    proof: Proof | None = field(default=None, validator=one_of(*get_args(Proof), None))
    allow_failing_base: bool = field(default=False, validator=of_type(bool))


@define
class TaskBinder:
    """Gives tasks their lanes and models: at first, for a preview, and when they escalate."""

    config: Config
    source: TaskSource
    options: Options
    layout: Layout
    _checked: set[tuple[str, str | None]] = Factory(set)
    """The pairs of agent and model that have passed preflight."""

    def request(self, state: TaskState, retry: str = "", unkept: Sequence[str] = ()) -> Request:
        """`unkept` are the promises that merged tasks did not keep, for the verifier."""
        task, source = state.task, self.source
        root = self.layout.root if state.in_place else self.layout.worktree(task.id)
        paragraphs = (
            source.prompt(task, retry).rstrip(),
            promises.told_to_agent(task, source.documents, source.terms),
            "\n- ".join([_UNKEPT, *unkept]) if unkept else "",
            _IN_PLACE if state.in_place else _WHERE.format(own=root, users=self.layout.root),
        )
        prompt = "\n\n".join(filter(None, paragraphs))
        return Request(
            agent=task.agent,
            prompt=prompt,
            cwd=self.layout.project_in(root),
            model=task.model,
            model_source=task.model_source,
            lane=self.options.lane,
            attempt=state.escalation,
            proof=self.options.proof,
            files=task.files,
            reviewed_later=True,
            waits_for_lane=True,
        )

    def bound(self, state: TaskState) -> TaskState:
        """The task with the lane and model of its present attempt."""
        task = state.task
        try:
            if external := self.external_agent(state):
                return evolve(state, lane=external.lane, is_external=True)
            binding = resolve(self.config, task.agent, state.escalation, model=task.model)
            routed = route(self.config, binding, lane=self.options.lane)
        except ModelbindError as error:
            if task.model and not (error.failure.where and error.failure.where.file):
                error.failure.where = task.model_source
            raise
        return evolve(state, lane=routed.lane, model=routed.cli_model or "")

    def external_agent(self, state: TaskState) -> ExternalAgent | None:
        binding = resolve(self.config, state.task.agent, state.escalation, model=state.task.model)
        return self.source.external_agent(state.task, is_pinned=binding.resolved_model is not None)

    def previewed(self, state: TaskState) -> TaskState:
        """A bound task with its command, and the receipt of that preview."""
        if external := self.external_agent(state):
            return evolve(state, command=redact(external.command, self.config.environ))
        request = self.request(state)
        # Above a worktree that is not there yet may lie some other repository.
        if request.cwd and not Path(request.cwd).is_dir():
            request = evolve(request, cwd=self.config.project)
        shown = preview_run(self.config, request)
        command = redact(shown.display, self.config.environ)
        return evolve(state, command=command, receipts=(shown.receipt,))

    def preflight(self, state: TaskState) -> None:
        """Check every model that a bound task may come to use. Raises the first refusal."""
        task = state.task
        if state.is_external or (task.agent, task.model) in self._checked:
            return
        request = evolve(self.request(state), cwd=self.config.project)
        for attempt in range(1 if task.model else attempts(self.config, task.agent)):
            preview_run(self.config, evolve(request, attempt=attempt), check=True)
        self._checked.add((task.agent, task.model))

    def escalated(self, state: TaskState, *, rate_limited: bool) -> TaskState | None:
        """The task bound to dynamic routing's next model, or None if there is none."""
        task = state.task
        attempt = next_attempt(self.config, task.agent, state.escalation, rate_limited=rate_limited)
        if attempt is None or task.model or state.is_external:
            return None
        return self.bound(evolve(state, escalation=attempt))

    def is_fallback(self, state: TaskState) -> bool:
        """Whether the task's model is one that the config names for use after a rate limit."""
        binding = resolve(self.config, state.task.agent, state.escalation)
        return binding.source == "provider-escalation"

"""The request that each job sends to dispatch, and the proof that it can be sent."""

from pathlib import Path

from attrs import evolve, frozen

from receipts.redaction.redact import redact
from receipts.schema import Receipt
from router.binding.resolver import attempts, next_attempt, resolve
from router.config.loader import Config
from router.engine.state import Job, Options
from router.engine.workspace.layout import Layout
from router.errors import ConfigError, DeniedError, FailureKind, ModelbindError
from router.gsd.plans import VERIFICATION
from router.gsd.prompts import Prompts
from router.lanes.routing import route
from router.runs.prepare import prepare
from router.runs.preview import preview
from router.runs.request import Request

CROSS_AI = "cross-ai"


@frozen
class Bindings:
    config: Config
    options: Options
    layout: Layout
    prompts: Prompts

    def request(self, job: Job, retry: str = "") -> Request:
        root = self.layout.root if job.in_place else self.layout.worktree(job.id)
        return Request(
            agent=job.agent,
            prompt=self.prompts.render(job.agent, job.plan, retry),
            prompt_source=job.plan.file,
            cwd=self.layout.project_in(root),
            model=job.plan.model,
            model_source=job.plan.front.where("model") if job.plan.model else None,
            lane=self.options.lane,
            attempt=job.attempt,
            proof=self.options.proof,
        )

    def bind(self, job: Job) -> None:
        """Fill in the lane and model of the job's present attempt."""
        config = self.config
        try:
            binding = resolve(config, job.agent, job.attempt, model=job.plan.model)
            job.cross_ai = self._goes_cross_ai(job, is_pinned=bool(binding.init_token))
            if job.cross_ai:
                job.lane, job.model = CROSS_AI, ""
                return
            routed = route(config, binding, lane=self.options.lane)
        except ModelbindError as error:
            if job.plan.model and not (error.failure.where and error.failure.where.file):
                error.failure.where = job.plan.front.where("model")
            raise
        job.lane, job.model = routed.lane, routed.cli_model or ""

    def show(self, job: Job) -> Receipt | None:
        """Bind the job, and note its command. Returns the receipt of the preview."""
        self.bind(job)
        if job.cross_ai:
            job.command = redact(self.config.settings.workflow.cross_ai_command or "")
            return None
        request = self.request(job)
        if request.cwd and not Path(request.cwd).is_dir():  # above it may lie some other repository
            request = evolve(request, cwd=self.config.project)
        shown = preview(self.config, request)
        job.command = redact(shown.display, self.config.environ)
        return shown.receipt

    def preflight(self, job: Job, passed: set[tuple[str, str | None]]) -> None:
        """Check every binding that the job may come to use. `passed` saves repeating that."""
        self.bind(job)
        if job.cross_ai or (job.agent, job.plan.model) in passed:
            return
        request = evolve(self.request(job), cwd=self.config.project)
        for attempt in range(1 if job.plan.model else attempts(self.config, job.agent)):
            preview(self.config, evolve(request, attempt=attempt), check=True)
        passed.add((job.agent, job.plan.model))

    def escalate(self, job: Job, *, rate_limited: bool) -> bool:
        """Move the job to its next attempt, if the config asks for one."""
        following = next_attempt(self.config, job.agent, job.attempt, rate_limited=rate_limited)
        if following is None or job.plan.model or job.cross_ai:
            return False
        job.attempt = following
        self.bind(job)
        why = "a rate limit" if rate_limited else "a failure"
        job.notes.append(f"after {why}, dynamic_routing moves it to {job.lane}, {job.model}")
        return True

    def is_fallback(self, job: Job) -> bool:
        return resolve(self.config, job.agent, job.attempt).source == "provider-escalation"

    def _goes_cross_ai(self, job: Job, is_pinned: bool) -> bool:
        config, forced = self.config, self.options.cross_ai
        asked = config.settings.workflow.cross_ai_execution and job.plan.cross_ai
        if job.id == VERIFICATION or not (asked and not is_pinned if forced is None else forced):
            return False
        if is_pinned:
            prepare(config, self.request(job))  # a refused binding stays refused
        keys = config.agent_keys(job.agent)
        wire = (self.options.proof or config.settings.proof) == "wire"
        if wire or keys.allowed_models is not None or keys.allowed_lanes is not None:
            raise DeniedError(
                FailureKind.POLICY,
                "a cross-AI command hides its model, and the config asks for proof or limits it",
                fix="bind the executor to a model, and pass --no-cross-ai",
            )
        if not config.settings.workflow.cross_ai_command:
            fix = "set workflow.cross_ai_command, or pass --no-cross-ai"
            raise ConfigError(FailureKind.BAD_CONFIG, "cross-AI execution has no command", fix=fix)
        return True

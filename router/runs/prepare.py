"""Turn a request into the command that would run. This starts nothing and writes nothing."""

import hashlib
import tempfile
import uuid
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from attrs import evolve, frozen

from receipts import policy
from receipts.proof import assess, blank_layers
from receipts.records import Failure
from receipts.schema import PromptRecord, Receipt
from receipts.storage.job_log import in_ci
from receipts.storage.store import new_id
from router.binding.resolver import Binding, resolve
from router.config.loader import Config
from router.config.project_tables import PARENT_PROJECT
from router.config.settings import EFFORTS
from router.errors import ConfigError, DeniedError, FailureKind, UnavailableError, UsageError
from router.lanes.base import Command, Host, Launch, Login
from router.lanes.registry import CLIS
from router.lanes.routing import PARENT_VARIABLE, Lane, Route, route
from router.runs.confine import area_of, require_a_workspace, writable_folders
from router.runs.request import Request
from router.system.environment import MARKER, Changes, marked, with_changes
from router.system.files import real, short_hash
from router.system.git import REPOSITORY_VARIABLES, checkout_root
from router.system.listed_files import ListedFiles
from router.version import VERSION

PROMPT_LIMIT = 8 * 1024 * 1024
# Through these files a process can set variables and outputs for the rest of a CI job.
_JOB_FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")


@frozen(kw_only=True)
class Prepared:
    """A request that has been resolved and routed, and that policy allows."""

    binding: Binding
    route: Route
    login: Login
    launch: Launch
    """Without what the tap and the guards add."""

    @cached_property
    def command(self) -> Command:
        return self.route.adapter.command(self.launch)


def draft_receipt(request: Request) -> Receipt:
    """Return a new receipt for the request, with no evidence in it yet."""
    return Receipt(
        id=new_id(),
        agent=request.agent,
        outcome="running",
        rehearsal=request.rehearse,
        layers=blank_layers(),
        started_at=datetime.now(UTC),
        modelbind_version=VERSION,
        phase=request.phase,
    )


def refusal_receipt(request: Request, failure: Failure) -> Receipt:
    """Return the receipt of a request that was refused before it reached `run`."""
    receipt = draft_receipt(request)
    receipt.outcome, receipt.failure = "refused", failure
    return assess(receipt)


def prepare(config: Config, request: Request, receipt: Receipt | None = None) -> Prepared:
    """Resolve, route and check a request. `receipt` gets each step, to show where one failed."""
    receipt = receipt or draft_receipt(request)
    binding = resolve(config, request.agent, request.attempt, model=request.model)
    if request.model and request.model_source:
        binding = evolve(binding, where=request.model_source)
    receipt.agent, receipt.binding = binding.agent, binding.record()
    receipt.layers.resolver.evidence.rule = binding.source

    routed = route(config, binding, lane=request.lane, parent_model=request.parent_model)
    receipt.route = routed.record()
    receipt.layers.handoff.evidence.token = routed.cli_model
    if request.lane and request.lane.strip().lower() != routed.lane.lower():
        receipt.notes.append(f"--lane places unpinned runs only; this one goes to {routed.lane}")
    keys, settings = config.agent_keys(binding.agent), config.settings
    if refusal := policy.refusal(keys, binding.agent, receipt.route):
        raise DeniedError(FailureKind(refusal.kind), refusal.message, fix=refusal.fix)
    _require_not_dormant(config, routed)

    receipt.prompt = _checked_prompt(request.prompt)
    receipt.access = access = request.access or keys.access or settings.access
    cwd = Path(request.cwd or config.directory).absolute()
    # A reviewer in CI reads a checkout that anyone may have written.
    trusts_project = not (access == "read-only" and in_ci(config.environ))
    login = login_of(config, routed.via, cwd, trusts_project=trusts_project)
    receipt.cli.auth = login.mode
    receipt.notes += [
        f'using the stored login, and not {name}, which bills per token (auth = "api-key" uses it)'
        for name in login.withheld
    ]
    environ = with_changes(config.environ, _env_changes(config, routed, login, receipt.id))
    effort = _effort(request.effort or binding.reasoning_effort, routed, receipt)
    # Named after the run, and short, because the path of a socket in it is limited to 104 bytes.
    scratch_name = f"modelbind-{short_hash(receipt.id, 12)}"
    area = None
    if config.settings.confine and access != "full":
        area = area_of(config, cwd, read_only=access == "read-only", is_task=bool(request.phase))
        require_a_workspace(config, area)
    listed = ListedFiles.in_folder(cwd, request.files)
    protected = (real(checkout_root(real(cwd)) / name) for name in routed.adapter.protected_folders)
    launch = Launch(
        cwd=cwd,
        environ=environ,
        trusts_project=trusts_project,
        program=routed.via.program,
        driver=routed.execution_driver,
        model=routed.cli_model,
        equivalents=routed.equivalents,
        effort=effort,
        prompt=request.prompt,
        access=access,
        pin=settings.pin,
        pin_subagents=keys.subagents_may_differ is False,
        allowed_models=keys.allowed_models,
        allows_model=partial(policy.allows, keys, receipt.route),
        rate_limit_wait=settings.rate_limit_wait,
        scratch=Path(environ.get("TMPDIR") or tempfile.gettempdir(), scratch_name).absolute(),
        session_id=str(uuid.uuid4()),
        area=area,
        own_sandbox=bool(routed.adapter.own_sandbox and (area or access == "read-only")),
        writable=writable_folders(config),
        listed=listed,
        opened=tuple(it for it in protected if area and area.allows(it) and listed.reaches(it)),
        base_url=routed.via.keys.base_url,
        key_env=routed.via.keys.key_env,
    )
    return Prepared(binding=binding, route=routed, login=login, launch=launch)


def record_command(command: Command, receipt: Receipt) -> None:
    assert receipt.route
    receipt.route.argv = list(command.argv)
    receipt.layers.command.evidence.pins = list(command.pins)


def _require_not_dormant(config: Config, routed: Route) -> None:
    if reason := routed.via.keys.dormant:
        raise UnavailableError(
            FailureKind.DORMANT_LANE,
            f"the {routed.lane} lane is dormant: {reason}",
            where=config.source("lanes", routed.lane, "dormant"),
            fix="remove `dormant`, or bind the agent to a model on another lane",
        )


def _checked_prompt(prompt: str) -> PromptRecord:
    try:
        data = prompt.encode()
    except UnicodeError:
        raise UsageError(FailureKind.BAD_PROMPT, "the prompt is not UTF-8 text") from None
    if not prompt.strip():
        raise UsageError(
            FailureKind.BAD_PROMPT, "the prompt is empty", fix="give one, or --prompt-file FILE"
        )
    if len(data) > PROMPT_LIMIT:
        fix = "put the material in files, and name them in the prompt"
        raise UsageError(FailureKind.BAD_PROMPT, "the prompt is over the limit of 8 MB", fix=fix)
    return PromptRecord(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


def _effort(wanted: str | None, routed: Route, receipt: Receipt) -> str | None:
    """Return the nearest effort that the CLI has. Given any other, it would warn and go on."""
    if not wanted:
        return None
    wanted, offered = wanted.strip().lower(), routed.via.spec.efforts
    if wanted not in EFFORTS:
        fix = f"use one of {', '.join(offered)}"
        raise ConfigError(FailureKind.BAD_EFFORT, f"{wanted!r} is not a reasoning effort", fix=fix)
    effort = min(offered, key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(wanted)))
    if effort != wanted:
        receipt.notes.append(f"{routed.via.cli_name} has no effort {wanted}, so it gets {effort}")
    if receipt.binding:
        receipt.binding.reasoning_effort = effort
    return effort


def _env_changes(config: Config, route: Route, login: Login, run_id: str) -> Changes:
    """Return the variables to withhold from the CLI, and those to set for it."""
    keys = route.via.keys
    withheld = {*_JOB_FILES, *REPOSITORY_VARIABLES, *login.withheld}
    if keys.base_url:
        withheld.update(name for spec in CLIS.values() for name in spec.credentials)
        withheld.update(lane.key_env for lane in config.settings.lanes.values() if lane.key_env)
        withheld.discard(keys.key_env or "")
    return {
        **dict.fromkeys(withheld),
        **keys.env,
        PARENT_VARIABLE: route.model,
        PARENT_PROJECT: config.environ.get(PARENT_PROJECT) or str(config.project),
        MARKER: marked(config.environ, run_id)[MARKER],
    }


def login_of(config: Config, lane: Lane, cwd: Path, *, trusts_project: bool = True) -> Login:
    if lane.keys.base_url:
        return Login(mode="custom")
    auth = config.settings.auth
    prefer_stored = auth == "login" or (auth == "auto" and not in_ci(config.environ))
    host = Host(cwd=cwd, environ={**config.environ, **lane.keys.env}, trusts_project=trusts_project)
    return lane.spec.adapter.login(host, prefer_stored)

"""Every config key that modelbind reads: its own, and GSD's under GSD's names."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)
from pydantic_core import PydanticCustomError

from receipts.records import Policy

Access = Literal["read-only", "workspace", "full"]
Proof = Literal["auto", "command", "wire"]
Tier = Literal["opus", "sonnet", "haiku"]
RoutingTier = Literal["light", "standard", "heavy"]
ROUTING_TIERS: tuple[RoutingTier, ...] = get_args(RoutingTier)
Profile = Literal["quality", "balanced", "budget", "adaptive"]
PhaseType = Literal["planning", "discuss", "research", "execution", "verification", "completion"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "inherit"]
EFFORTS: tuple[str, ...] = tuple(level for level in get_args(Effort) if level != "inherit")
"""From the lowest to the highest."""
Provider = Literal["anthropic", "anthropic-fable", "openai", "google", "qwen", "generic", "custom"]

MAX_SECONDS = 30 * 24 * 3600
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]

PROJECTS = "projects"
"""The table in a user's file that holds settings for single projects, by their paths."""


def is_full_path(path: str) -> bool:
    return path.startswith(("/", "~/")) and "\0" not in path


def _require_full_path(path: str) -> str:
    if not is_full_path(path):
        raise PydanticCustomError("full_path", "make each path absolute, or start it with ~/")
    return path


FullPath = Annotated[
    str, AfterValidator(_require_full_path), Field(json_schema_extra={"pattern": "^~?/"})
]


class Section(BaseModel):
    """A table of the config file."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class AgentKeys(Policy):
    """Declares an agent of your own, or adds to one of GSD's."""

    model: str | None = None
    tier: Tier | None = None
    reasoning_effort: str | None = None
    access: Access | None = None


class LaneKeys(Section):
    """Tunes a built-in lane, or with `adapter` defines a new one."""

    adapter: str | None = None
    program: str | None = Field(default=None, description="The executable, by name or path.")
    prefixes: tuple[str, ...] = Field(
        default=(), description="Models that start with one of these go to this lane."
    )
    base_url: str | None = None
    key_env: str | None = Field(
        default=None, description="The variable that holds this lane's credential."
    )
    env: dict[str, str] = {}
    dormant: str | None = Field(default=None, description="Why this lane gets no work.")
    max_concurrent: PositiveInt | None = None
    max_usage: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(
        default={},
        description="Refuse new work once this share, 0 to 1, of the named usage window is spent.",
    )


class GuardKeys(Section):
    disabled: tuple[str, ...] = ()
    deny_paths: tuple[str, ...] = ()
    mcp_allow: tuple[str, ...] | None = None
    cli_first: dict[str, str] = Field(
        default={}, description="MCP tool globs, each with the command to use in its place."
    )


class WorktreeKeys(Section):
    setup: str | None = Field(
        default=None,
        description="A shell command that readies a fresh worktree; "
        "inferred from lock files when unset.",
    )


class Abbreviated(Section):
    """A table that may be written as one value, which stands for its key `SHORT`."""

    SHORT: ClassVar[str]

    @classmethod
    def expand(cls, value: object) -> dict[str, Any]:
        return {cls.SHORT: value}


class TierEntry(Abbreviated):
    """What a tier means on one runtime."""

    SHORT = "model"
    model: str | None = None
    reasoning_effort: Effort | None = None

    @classmethod
    def expand(cls, value: object) -> dict[str, Any]:
        return {"model": value, "reasoning_effort": None}  # it replaces a lower file's whole entry


class DynamicRouting(Section):
    """Picks the model by attempt."""

    enabled: bool = False
    tier_models: dict[RoutingTier, str] = {}
    escalate_on_failure: bool = True
    max_escalations: Annotated[int, Field(ge=0, le=100)] = 1
    provider_escalation: tuple[str, ...] = Field(
        default=(), description="Models to try in turn after a rate limit, each as a new attempt."
    )


class ModelPolicy(Section):
    """Gives each tier a model from one provider."""

    runtime_tiers: dict[str, dict[Tier, TierEntry]] = {}
    provider: Provider | None = None
    budget: Literal["low", "medium", "high"] = "medium"
    high: str | None = Field(
        default=None, description="The opus tier's model, for the providers `generic` and `custom`."
    )
    medium: str | None = None
    low: str | None = None


class EffortKeys(Abbreviated):
    """Reasoning effort: by agent, else by routing tier, else the default."""

    SHORT = "default"
    agent_overrides: dict[str, Effort] = {}
    routing_tier_defaults: dict[RoutingTier, Effort] = {}
    default: Effort = Field(
        default="high", description="For agents without a routing tier, as in GSD."
    )

    @classmethod
    def expand(cls, value: object) -> dict[str, Any]:
        tiers = dict.fromkeys(ROUTING_TIERS, value)
        return {"default": value, "routing_tier_defaults": tiers}


class CatalogAgent(Section):
    profiles: dict[Profile, Tier] = {}
    phase_type: PhaseType | None = None
    routing_tier: RoutingTier | None = None


class CatalogKeys(Abbreviated):
    """A built-in catalog, and your changes to it."""

    SHORT = "base"
    base: Literal["gsd", "gsd-core"] = "gsd"
    aliases: dict[str, str] = {}
    agents: dict[str, CatalogAgent] = {}
    runtimes: dict[str, dict[Tier, TierEntry]] = {}


class Workflow(Section):
    agent_execution_driver: Literal["provider-cli", "hermes-chat", "hermes-terminal-tool"] = Field(
        default="provider-cli", description="A Hermes value sends every agent through Hermes."
    )
    agent_execution_router: Literal["provider-cli", "off", False] | None = Field(
        default=None, description="Accepted and not required: calling modelbind is the opt-in."
    )
    cross_ai_execution: bool = False
    cross_ai_command: str | None = None
    cross_ai_timeout: PositiveFloat = 300
    use_worktrees: bool = True
    worktree_skip_hooks: bool = False
    build_command: str | None = None
    test_command: str | None = None
    test_gate_timeout: PositiveFloat = Field(default=300, description="Seconds.")
    plan_checks: bool = Field(
        default=True, description="Run each plan's `<automated>` checks before it is merged."
    )
    verifier: bool = True


class Parallelization(Abbreviated):
    SHORT = "enabled"
    enabled: bool = True
    max_concurrent_agents: PositiveInt | None = None


class GitKeys(Section):
    branching_strategy: Literal["none", "phase", "milestone"] = "none"
    base_branch: str | None = None
    phase_branch_template: str = "gsd/phase-{phase}-{slug}"
    milestone_branch_template: str = "gsd/{milestone}-{slug}"


class Planning(Section):
    """Another place for these top-level keys."""

    commit_docs: bool | None = None
    sub_repos: tuple[str, ...] = ()


class Settings(Section):
    """modelbind's configuration."""

    # modelbind's own keys.
    default_lane: str | None = None
    proof: Proof = Field(
        default="auto", description="`auto` is the strongest proof that cannot break the run."
    )
    access: Access = "workspace"
    confine: bool = Field(
        default=True, description="Have the operating system keep writes inside the workspace."
    )
    writable: tuple[FullPath, ...] = Field(
        default=(), description="More folders to write in, by absolute path or under `~/`."
    )
    notify_command: str | None = Field(
        default=None, description="Reserved for your own config; this version does not run it."
    )
    auth: Literal["auto", "login", "api-key"] = "auto"
    pin: bool = Field(
        default=True, description="Switch off the CLIs' own fallbacks and remapping for each run."
    )
    timeout: Seconds = 4 * 3600
    idle_timeout: Seconds = 30 * 60
    rate_limit_wait: NonNegativeFloat = Field(
        default=90, description="The longest that a run waits for a rate limit to lift, in seconds."
    )
    equivalent_models: dict[str, tuple[str, ...]] = {}
    executor_prompt: str | None = Field(
        default=None, description="A file that replaces the executor's prompt template."
    )
    agents: dict[str, AgentKeys] = {}
    lanes: dict[str, LaneKeys] = {}
    policy: Policy = Policy()
    guards: GuardKeys = GuardKeys()
    worktree: WorktreeKeys = WorktreeKeys()
    catalog: CatalogKeys = CatalogKeys()

    # GSD's keys that choose a model.
    model_profile: Literal[Profile, "inherit"] = "balanced"
    model_overrides: dict[str, str] = Field(
        default={}, description="A model for each named agent; it beats every other key."
    )
    models: dict[PhaseType, Literal[Tier, "inherit"]] = Field(
        default={}, description="A tier for each phase type; it beats the profile."
    )
    runtime: str | None = None
    model_profile_overrides: dict[str, dict[Tier, TierEntry]] = {}
    resolve_model_ids: Literal[False, True, "omit"] = Field(
        default=False, description="True expands Claude's aliases; `omit` passes no model."
    )
    dynamic_routing: DynamicRouting = DynamicRouting()
    model_policy: ModelPolicy = ModelPolicy()
    effort: EffortKeys = EffortKeys()

    # GSD's keys for running a phase.
    workflow: Workflow = Workflow()
    parallelization: Parallelization = Parallelization()
    git: GitKeys = GitKeys()
    planning: Planning = Planning()
    commit_docs: bool | None = Field(
        default=None, description="When unset, true unless git ignores `.planning/`."
    )
    sub_repos: tuple[str, ...] = Field(
        default=(), description="Folders of the project that are git repositories of their own."
    )
    response_language: str | None = None
    context_window: PositiveInt = 200_000
    agent_skills: dict[str, tuple[str, ...]] = {}
    project_code: str | None = None

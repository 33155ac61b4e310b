"""modelbind's own keys, which sit beside GSD's."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

Access = Literal["read-only", "workspace", "full"]
Proof = Literal["command", "wire"]
MAX_SECONDS = 30 * 24 * 3600
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Policy(Section):
    """What a run may do. `[policy]` holds for all agents; `[agents.NAME]` for one."""

    allowed_models: tuple[str, ...] | None = Field(
        default=None, description="Model names or globs."
    )
    allowed_lanes: tuple[str, ...] | None = None
    subagents_may_differ: bool | None = Field(
        default=None,
        description="False fails a run in which a subagent or side call used another model.",
    )
    max_cost_usd: NonNegativeFloat | None = None


class AgentKeys(Policy):
    """Declares an agent of your own, or adds to one of GSD's."""

    model: str | None = None
    tier: Literal["opus", "sonnet", "haiku"] | None = None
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


class OwnKeys(Section):
    default_lane: str | None = None
    proof: Proof = "command"
    access: Access = "workspace"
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

"""The records that exist before a run does: its policy, binding and route, or its refusal.

The config and the resolver work with these alone. `receipts.schema` builds a receipt from them.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, NonNegativeFloat, ValidateAs

BindingKind = Literal["explicit", "profile", "inherit", "runtime-default"]
Names = Annotated[Sequence[str], ValidateAs(tuple[str, ...], tuple)]
"""Given as a list or a tuple, and kept as a tuple."""


class Policy(BaseModel):
    """What a run may do. `[policy]` holds for all agents; `[agents.NAME]` for one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    allowed_models: Names | None = Field(default=None, description="Model names or globs.")
    allowed_lanes: Names | None = None
    subagents_may_differ: bool | None = Field(
        default=None,
        description="False fails a run in which a subagent or side call used another model.",
    )
    max_cost_usd: NonNegativeFloat | None = None


class Record(BaseModel):
    """The base of all stored models. Unknown fields are ignored, so later versions can add some."""

    # Validators are built on first use, since most commands read no receipt.
    model_config = ConfigDict(
        defer_build=True, allow_inf_nan=False, serialize_by_alias=True, validate_by_name=True
    )


class Source(Record):
    """Where a value was set: a file, or a flag, a variable or the catalog."""

    key: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return " ".join(filter(None, (place, self.key)))


class Failure(Record):
    """What went wrong, where it was set, and how to fix it."""

    # Text, and not FailureKind, so that a receipt with a kind from a later release still opens.
    kind: str
    message: str
    exit_code: int
    fix: str | None = None
    where: Source | None = None
    retry_at: AwareDatetime | None = Field(
        default=None, description="When a rate limit resets, if the provider said."
    )


class BindingRecord(Record):
    """The model that an agent is bound to, and the rule that chose it."""

    kind: BindingKind
    source: str = Field(description="The rule that answered, such as `override` or `profile`.")
    where: Source | None = None
    configured_model: str | None = None
    resolved_model: str | None = None
    legacy_token: str
    init_token: str
    reasoning_effort: str | None = None
    attempt: int = 0


class RouteRecord(Record):
    """The lane that runs a binding, and the model name that its CLI is given."""

    lane: str
    provider_family: str
    execution_driver: str
    cli_model: str | None = Field(
        default=None, description="The value of `--model`; null when the run is unpinned."
    )
    floating: bool = Field(
        default=False, description="An alias, which the CLI may point at a newer model at any time."
    )
    equivalents: list[str] = Field(
        default=[], description="Other names that the user declared for this model."
    )
    argv: list[str] = Field(
        default=[], description="The CLI's arguments. They never hold the prompt."
    )

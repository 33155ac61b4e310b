"""The receipt format. These fields are the allow-list: nothing else can be stored."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, NonNegativeFloat

from receipts.records import BindingRecord, Failure, Record, RouteRecord

SCHEMA = 1

Outcome = Literal[
    "previewed", "running", "succeeded", "failed", "refused", "timed_out", "interrupted"
]
LayerStatus = Literal["proven", "contradicted", "unknown", "not_applicable"]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
CallClass = Literal["main", "subagent", "side", "other-program"]


class Usage(Record):
    input_tokens: int = Field(default=0, description="Cached tokens included.")
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self | None:
        """The sum of the parts, or None if there are none: unknown usage is not zero."""
        sums = {name: sum(getattr(part, name) for part in parts) for name in cls.model_fields}
        return cls(**sums) if parts else None


class Cost(Record):
    usd: float | None = Field(
        description="An estimate; null when the price of any model that was used is unknown."
    )
    notional: bool = Field(
        default=False,
        description="A subscription paid for the run, so nobody is billed this figure.",
    )


class Call(Record):
    """One model request, as the tap saw it."""

    host: str
    api: str
    call_class: CallClass = Field(alias="class")
    requested_model: str | None = None
    served_model: str | None = None
    named_by: str | None = Field(
        default=None, description="What named `served_model`: `body`, or a header."
    )
    other_names: list[str] = Field(
        default=[],
        description="Any further models that the reply named, besides the one asked for.",
    )
    echoing_gateway: str | None = Field(
        default=None,
        description="A gateway on the way that is known to repeat the request's model as its own.",
    )
    purpose: str | None = Field(
        default=None, description="For a model that the server consulted, such as `advisor`."
    )
    effort: str | None = None
    status: int | None = None
    request_id: str | None = None
    usage: Usage | None = None
    usd: float | None = None
    started_s: float = Field(default=0, description="Seconds since the run began.")
    duration_s: float | None = None
    stopped: bool = Field(default=False, description="The tap refused to send it.")
    readable: bool = True

    @property
    def answered(self) -> bool:
        return 0 < (self.status or 0) < 300

    @property
    def served_names(self) -> list[str]:
        return [self.served_model, *self.other_names] if self.served_model else self.other_names


class ReportedModel(Record):
    """A model that the CLI named, and the first turn on which it did."""

    model: str
    call_class: CallClass = Field(default="main", alias="class")
    turn: int | None = None
    asked: bool = Field(default=False, description="The name is a request's, and not a reply's.")


class ResolverEvidence(Record):
    rule: str | None = None


class HandoffEvidence(Record):
    token: str | None = None


class ChildEvidence(Record):
    channel: str | None = None
    cli_version: str | None = None
    requested_model: str | None = None
    observed_model: str | None = None


class CommandEvidence(Record):
    started: bool = False
    pins: list[str] = Field(
        default=[], description="The substitutions that were switched off for this run."
    )


class DiagnosticsEvidence(Record):
    reports: list[ReportedModel] = Field(default=[])
    turns: int | None = Field(
        default=None, description="The main loop's answers, where the CLI lets them be counted."
    )


class WireEvidence(Record):
    tapped: bool = False
    calls: list[Call] = Field(default=[])


class Layer(Record):
    """One layer of proof. It has subclasses since a generic model could not be pickled."""

    status: LayerStatus = "unknown"
    boundary: str = Field(default="", description="What this layer does not prove.")


class ResolverLayer(Layer):
    evidence: ResolverEvidence


class HandoffLayer(Layer):
    evidence: HandoffEvidence


class ChildLayer(Layer):
    evidence: ChildEvidence


class CommandLayer(Layer):
    evidence: CommandEvidence


class DiagnosticsLayer(Layer):
    evidence: DiagnosticsEvidence


class WireLayer(Layer):
    evidence: WireEvidence


class Layers(Record):
    resolver: ResolverLayer
    handoff: HandoffLayer
    child: ChildLayer
    command: CommandLayer
    diagnostics: DiagnosticsLayer
    wire: WireLayer


class PromptRecord(Record):
    sha256: str
    size: int


class Process(Record):
    """The modelbind process of a run. Readers use it to tell whether the run is still alive."""

    host: str
    pid: int
    pid_started: float = Field(
        description="Its start time in epoch seconds, since process ids are reused."
    )
    deadline: AwareDatetime | None = None


class Cli(Record):
    """The agent CLI that ran, and how it ended."""

    version: str | None = None
    auth: str | None = Field(
        default=None, description="The login mode alone, such as `subscription` or `api-key`."
    )
    session_id: str | None = None
    exit_code: int | None = None
    finished: bool = Field(default=False, description="It ended with a clean final event.")
    usage_windows: dict[str, float] = Field(
        default={}, description="The share used, 0 to 1, of each usage window that it reported."
    )


class Git(Record):
    """The commit at HEAD before and after the run."""

    before: str | None = None
    after: str | None = None


class Guards(Record):
    """The guards that were on, whether they were seen to work, and how often each denied."""

    enabled: list[str] = Field(default=[])
    live: bool | None = None
    tool_calls: int = 0
    denials: dict[str, int] = Field(default={})


class PhaseRecord(Record):
    """The phase run that a receipt belongs to, and what became of its plan."""

    run_id: Id
    phase: str = Field(description="The phase's number, as its directory spells it.")
    directory: str = Field(description="Relative to the project.")
    plans: list[str] = Field(description="Every plan of the phase.")
    expected: list[str] = Field(description="The plans that this run set out to do.")
    expects_verifier: bool = False
    whole_run: bool = Field(
        default=False,
        description="The receipt is of no agent. It says that the phase run has not ended well.",
    )
    plan: str | None = Field(default=None, description="Null on the verifier's receipt.")
    plan_file: str | None = None
    plan_sha256: str | None = None
    summary_file: str | None = None
    branch: str | None = None
    work_commit: str | None = Field(default=None, description="The branch as the agent left it.")
    edited_later: list[str] = Field(
        default=[], description="Files that someone changed on the branch after the agent ended."
    )
    unkept: list[str] = Field(
        default=[], description="The plan's promises that were not kept, or could not be checked."
    )
    files: dict[str, str] = Field(
        default={},
        description="Each file that the merge changed, planning files aside, with its hash as it "
        "was merged. The hash of a deleted file is empty.",
    )
    merge_commit: str | None = None
    gate: Literal["passed", "failed", "untested"] | None = None
    verdict: str | None = Field(
        default=None, description="The verifier's: `passed`, `human_needed` or `gaps_found`."
    )


class Receipt(Record):
    """One run: what was asked for, how it ended, and the evidence of which model ran."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: Id
    agent: str
    outcome: Outcome
    failure: Failure | None = None
    rehearsal: bool = False
    binding: BindingRecord | None = None
    route: RouteRecord | None = None
    layers: Layers
    resolved_by_gsd: bool = False
    passed_to_runtime: bool = False
    runtime_enforced: bool | Literal["unknown"] = "unknown"
    started_at: AwareDatetime
    duration_s: NonNegativeFloat | None = None
    modelbind_version: str | None = None
    process: Process | None = None
    access: str | None = None
    confinement: str | None = Field(
        default=None,
        description="What kept the agent's writes inside its workspace: `bubblewrap`, `landlock`, "
        "`seatbelt`, the name of a CLI that has its own sandbox, or `unconfined`.",
    )
    prompt: PromptRecord | None = None
    cli: Cli = Field(default_factory=Cli)
    git: Git | None = None
    usage: Usage | None = None
    cost: Cost | None = None
    guards: Guards | None = None
    denied_writes: list[str] = Field(
        default=[], description="Those of its task's files that the agent was not allowed to write."
    )
    phase: PhaseRecord | None = None
    notes: list[str] = Field(default=[])

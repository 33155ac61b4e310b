"""What a caller asks of a phase, and the state of each plan in it."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import StrEnum
from typing import Any, get_args

from attrs import define, field, frozen
from attrs.validators import deep_iterable, in_, optional

from receipts.redaction.redact import redact, redacted
from receipts.schema import Cost, Failure, Receipt, Usage
from router.config.settings import Proof
from router.engine.workspace.toolchain import Step
from router.errors import Exit
from router.gsd.graph import Waits
from router.gsd.phases import Phase
from router.gsd.plans import Plan
from router.runs.request import of_type


@frozen(kw_only=True)
class Options:
    """The flags of `execute-phase`. None takes the value from the config."""

    jobs: int | None = field(default=None, validator=of_type(int | None))
    wave: str | int | None = field(default=None, validator=of_type(str | int | None))
    plans: Collection[str] = field(
        default=(), validator=deep_iterable(of_type(str), of_type(list | tuple | set | frozenset))
    )
    gaps_only: bool = field(default=False, validator=of_type(bool))
    barrier: bool = field(default=False, validator=of_type(bool))
    auto: bool = field(default=False, validator=of_type(bool))
    lane: str | None = field(default=None, validator=of_type(str | None))
    proof: Proof | None = field(default=None, validator=optional(in_(get_args(Proof))))
    verify: bool = field(default=True, validator=of_type(bool))
    cross_ai: bool | None = field(default=None, validator=of_type(bool | None))


class Status(StrEnum):
    WAITING = "waiting"
    READY = "ready"
    # A plan's life, in order.
    PREPARING = "preparing"
    RUNNING = "running"
    COLLECTING = "collecting"
    REVIEWING = "reviewing"
    MERGING = "merging"
    RECORDING = "recording"
    CLEANING = "cleaning"
    # Its ends.
    DONE = "done"
    FAILED = "failed"
    PAUSED = "paused"
    INTERRUPTED = "interrupted"
    # Plans that this run does not start.
    REFUSED = "refused"
    BLOCKED = "blocked"
    NEEDS_PERSON = "needs-person"
    HALTED = "halted"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"


QUEUED = frozenset({Status.WAITING, Status.READY})
COMPLETE = frozenset({Status.DONE, Status.SUPERSEDED})
STUCK = frozenset(
    {
        Status.FAILED,
        Status.PAUSED,
        Status.REFUSED,
        Status.BLOCKED,
        Status.NEEDS_PERSON,
        Status.HALTED,
        Status.SKIPPED,
    }
)


@define(kw_only=True, eq=False)
class Job:
    """One plan, or the verification that follows them all."""

    plan: Plan
    agent: str
    status: Status
    wave: str = ""
    waits: Waits = field(factory=dict)
    selected: bool = False
    """This run set out to do it."""
    in_place: bool = False
    cross_ai: bool = False
    attempt: int = 0
    lane: str = ""
    model: str = ""
    command: str = ""
    """In a preview, the command as a shell would take it."""
    begun: Receipt | None = None
    """That of the last attempt as it started, claiming nothing."""
    receipts: list[Receipt] = field(factory=list)
    failure: Failure | None = None
    result: str | None = None
    """Once merged: the gate's result, or the verifier's verdict."""
    notes: list[str] = field(factory=list)
    activity: str = ""

    @property
    def id(self) -> str:
        return self.plan.id

    @property
    def waits_for(self) -> list[str]:
        return list(self.waits)

    @property
    def receipt(self) -> Receipt | None:
        """That of the last attempt."""
        return self.receipts[-1] if self.receipts else None

    @property
    def gate(self) -> str | None:
        return self.receipt.phase.gate if self.receipt and self.receipt.phase else None

    def stop(self, status: Status, failure: Failure) -> None:
        self.status, self.failure = status, failure

    def document(self, environ: Mapping[str, str] = os.environ) -> dict[str, Any]:
        ran = self.receipt and self.receipt.route  # work that is judged again keeps its model
        return {
            "id": self.id,
            "status": self.status,
            "wave": self.wave,
            "file": self.plan.file,
            "waits_for": self.waits_for,
            "why": self.waits,
            "lane": ran.lane if ran else self.lane or None,
            "model": ran.cli_model if ran else self.model or None,
            "command": self.command or None,
            "in_place": self.in_place,
            "gate": self.gate,
            "failure": _failure(self.failure, environ),
            "notes": [redact(note, environ) for note in self.notes],
            "receipt": _dump(self.receipt and redacted(self.receipt, environ)),
        }


@define(kw_only=True)
class Report:
    phase: Phase
    plans: list[Job]
    """Each comes after all that it waits for."""
    verifier: Job | None
    jobs: int
    steps: dict[str, Step]
    priority: dict[str, int]
    critical_path: list[str]
    notices: list[str]
    target_branch: str | None = None
    """Where the branching strategy puts the work."""
    is_preview: bool = False
    run_id: str | None = None
    verdict: str | None = None
    failure: Failure | None = None
    """What went wrong with the phase as a whole."""

    @property
    def everything(self) -> list[Job]:
        return [*self.plans, self.verifier] if self.verifier else self.plans

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for job in self.everything for receipt in job.receipts]

    @property
    def usage(self) -> Usage | None:
        return Usage.total([receipt.usage for receipt in self.receipts if receipt.usage])

    @property
    def cost(self) -> Cost | None:
        """Unknown as soon as the cost of one started run is."""
        costs = [one.cost for one in self.receipts if one.layers.command.evidence.started]
        known = [cost.usd for cost in costs if cost and cost.usd is not None]
        if not any(costs):
            return None
        notional = any(cost and cost.notional for cost in costs)
        return Cost(usd=sum(known) if len(known) == len(costs) else None, notional=notional)

    @property
    def exit_code(self) -> int:
        jobs = [] if self.is_preview else self.everything
        failures = [self.failure, *(job.failure for job in jobs if job.selected)]
        return _gravest(failure.exit_code for failure in failures if failure)

    def document(self, environ: Mapping[str, str] = os.environ) -> dict[str, Any]:
        return {
            "phase": self.phase.number,
            "run_id": self.run_id,
            "jobs": self.jobs,
            "branch": self.target_branch,
            "commands": {name: redact(step.command, environ) for name, step in self.steps.items()},
            "critical_path": self.critical_path,
            "plans": [job.document(environ) for job in self.plans],
            "verifier": self.verifier.document(environ) if self.verifier else None,
            "verdict": self.verdict,
            "usage": _dump(self.usage),
            "cost": _dump(self.cost),
            "failure": _failure(self.failure, environ),
            "notices": [redact(notice, environ) for notice in self.notices],
        }


Watch = Callable[[Report], None]
"""Called whenever a job has moved on."""


def _gravest(codes: Iterable[int]) -> int:
    """A wrong model, then what needs a fix to the set-up, then failed work, then "try later"."""
    weight: dict[int, int] = {Exit.WRONG_MODEL: 3, Exit.FAILED: 1, Exit.TRY_LATER: 0}
    return max(codes, key=lambda code: weight.get(code, 2), default=0)


def _failure(failure: Failure | None, environ: Mapping[str, str]) -> dict[str, Any] | None:
    if failure is None:
        return None
    return failure.model_dump(mode="json") | {"message": redact(failure.message, environ)}


def _dump(record: Receipt | Usage | Cost | None) -> dict[str, Any] | None:
    return record.model_dump(mode="json") if record else None

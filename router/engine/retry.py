"""Decide what follows a failure, and what a later attempt may do with the work. All pure."""

import math
from datetime import datetime
from enum import Enum, auto

from attrs import frozen

from receipts import policy
from receipts.records import Failure
from receipts.schema import Receipt
from router.config.loader import Config
from router.engine.task import Status, Task
from router.errors import Exit, FailureKind

COOL_DOWN_SECONDS = 15
"""How long a lane rests after a rate limit, if the provider names no time."""
MAX_WAITS = 2
"""How often one task may wait for a rate limit to lift."""

# The agent finished cleanly, but its work failed the review, the merge or the tests.
REJECTED = frozenset(
    {
        FailureKind.COMMIT_REFUSED,
        FailureKind.CONFIG_CHANGED,
        FailureKind.CONFLICT,
        FailureKind.CREDENTIAL_IN_WORK,
        FailureKind.GATE,
        FailureKind.NESTED_REPOSITORY,
        FailureKind.NO_SUMMARY,
        FailureKind.NO_VERDICT,
        FailureKind.NO_WORK,
        FailureKind.OVERREACH,
        FailureKind.SELF_CHECK,
        FailureKind.SUBMODULE_SECRET,
        FailureKind.UNDECLARED_DELETION,
        FailureKind.UNDECLARED_SUBMODULE,
        FailureKind.UNKEPT_PROMISE,
        FailureKind.WRONG_BRANCH,
    }
)
# The agent did not finish, and another model might.
_UNFINISHED = frozenset(
    {
        FailureKind.CLI_ERROR,
        FailureKind.CUT_ANSWER,
        FailureKind.DENIED_TOOLS,
        FailureKind.EMPTY_ANSWER,
        FailureKind.IDLE,
        FailureKind.LIMIT_REACHED,
        FailureKind.PROVIDER_ERROR,
        FailureKind.TIMEOUT,
    }
)
# The agent did not do the task. If it is done all the same, someone else did it.
NOT_DONE = frozenset(
    {
        FailureKind.NO_SUMMARY,
        FailureKind.NO_WORK,
        FailureKind.SELF_CHECK,
        FailureKind.UNKEPT_PROMISE,
    }
)
# Nothing is known against the work: the engine was stopped, or the work waits for other tasks.
_UNDECIDED = frozenset(
    {
        FailureKind.GIT,
        FailureKind.IO,
        FailureKind.RED_TESTS,
        FailureKind.SYSTEM,
        FailureKind.UNJUDGED,
    }
)


class Decision(Enum):
    REPAIR = auto()
    """Give the work back to the same model, with the reason."""
    ESCALATE = auto()
    """Try dynamic routing's next model."""
    WAIT = auto()
    """Queue it again on the same model. It starts if and when its lane takes that model."""
    ASK = auto()
    """Leave the task to a person."""
    STOP = auto()


@frozen
class NextStep:
    decision: Decision
    status: Status = Status.READY
    pause: float | None = None
    """Seconds for which the task's lane takes no work. Infinite closes it for this run."""


@frozen(kw_only=True)
class Situation:
    """What is known of a task when an attempt at it has failed."""

    has_receipt: bool
    """False if the attempt failed before it reached an agent's work."""
    ran_agent: bool
    """False if the attempt only judged the work of an earlier run."""
    merged: bool
    can_escalate: bool
    """Dynamic routing has another model for this kind of failure."""
    rate_limits_met: int
    """How many rate limits the task has met before."""
    longest_wait: float
    now: datetime


def next_step(failure: Failure, situation: Situation) -> NextStep:
    """What follows a failed attempt. A kind that is not listed here stops the task."""
    if situation.merged:
        return _stop(failure, situation)
    if failure.kind == FailureKind.RATE_LIMIT:
        return _after_rate_limit(failure, situation)
    if failure.kind == FailureKind.HALTED:
        return NextStep(Decision.ASK, Status.HALTED)
    if situation.has_receipt and failure.kind in REJECTED | _UNFINISHED:
        if not situation.ran_agent:
            return NextStep(Decision.REPAIR)
        if situation.can_escalate:
            return NextStep(Decision.ESCALATE)
    return _stop(failure, situation)


def _after_rate_limit(failure: Failure, situation: Situation) -> NextStep:
    longest, may_wait = situation.longest_wait, situation.rate_limits_met < MAX_WAITS
    pause = min(COOL_DOWN_SECONDS, longest)
    if failure.retry_at:
        pause = max(0.0, (failure.retry_at - situation.now).total_seconds())
    if pause > longest or not longest or not may_wait:
        pause = math.inf
    if situation.can_escalate:
        return NextStep(Decision.ESCALATE, pause=pause)
    if may_wait:
        return NextStep(Decision.WAIT, pause=pause)
    return NextStep(Decision.STOP, Status.PAUSED, pause)


def _stop(failure: Failure, situation: Situation) -> NextStep:
    if failure.exit_code != Exit.TRY_LATER:
        return NextStep(Decision.STOP, Status.FAILED)
    return NextStep(Decision.STOP, Status.PAUSED if situation.has_receipt else Status.REFUSED)


def is_tainted(receipt: Receipt) -> bool:
    """Whether the run's work may be another model's, and so must never be merged."""
    wrong = receipt.failure is not None and receipt.failure.exit_code == Exit.WRONG_MODEL
    return wrong or receipt.runtime_enforced is False


def is_forbidden(config: Config, receipt: Receipt) -> bool:
    """Whether the policy now rules out the run's model or lane."""
    keys = config.agent_keys(receipt.agent)
    return bool(receipt.route and policy.refusal(keys, receipt.agent, receipt.route))


def can_review_again(receipt: Receipt, task: Task, *, needs_wire_proof: bool) -> bool:
    """Whether a failed run's work may be reviewed and tested as it now stands, with no agent."""
    return (
        receipt.cli.finished
        and receipt.failure is not None
        and receipt.failure.kind in REJECTED | _UNDECIDED
        and receipt.phase is not None
        and receipt.phase.plan_sha256 == task.sha256
        and (receipt.runtime_enforced is True or not needs_wire_proof)
    )

import math
from datetime import UTC, datetime, timedelta

import pytest

from receipts.records import Failure
from router.engine.retry import Decision, NextStep, Situation, next_step
from router.engine.task import Status
from router.errors import Exit, FailureKind

NOW = datetime(2026, 1, 1, tzinfo=UTC)
USUAL = {
    "has_receipt": True,
    "ran_agent": True,
    "merged": False,
    "can_escalate": False,
    "rate_limits_met": 0,
    "longest_wait": 90,
    "now": NOW,
}
FAILS = NextStep(Decision.STOP, Status.FAILED)
CLOSES_LANE = NextStep(Decision.WAIT, pause=math.inf)


def failed(kind, exit_code=Exit.FAILED, **fields):
    return Failure(kind=kind, message="", exit_code=exit_code, **fields)


def rate_limit(seconds=None):
    retry_at = None if seconds is None else NOW + timedelta(seconds=seconds)
    return failed("rate-limit", Exit.TRY_LATER, retry_at=retry_at)


TABLE = {
    "red tests": (failed("gate"), {}, FAILS),
    "red tests, with a stronger model": (
        failed("gate"),
        {"can_escalate": True},
        NextStep(Decision.ESCALATE),
    ),
    "an earlier run's work is still red": (
        failed("gate"),
        {"ran_agent": False, "can_escalate": True},
        NextStep(Decision.REPAIR),
    ),
    "a conflict before any agent": (
        failed("conflict"),
        {"has_receipt": False, "ran_agent": False, "can_escalate": True},
        FAILS,
    ),
    "a wrong model": (failed("wrong-model", Exit.WRONG_MODEL), {"can_escalate": True}, FAILS),
    "a kind from a later release": (failed("new-kind"), {"can_escalate": True}, FAILS),
    "a failure after the merge": (failed("gate"), {"merged": True, "can_escalate": True}, FAILS),
    "the agent halted": (
        failed("halted", Exit.TRY_LATER),
        {"can_escalate": True},
        NextStep(Decision.ASK, Status.HALTED),
    ),
    "a busy lane": (
        failed("lane-busy", Exit.TRY_LATER),
        {},
        NextStep(Decision.STOP, Status.PAUSED),
    ),
    "the user's own changes are in the way": (
        failed("dirty-overlap", Exit.TRY_LATER),
        {"has_receipt": False, "ran_agent": False},
        NextStep(Decision.STOP, Status.REFUSED),
    ),
    "a rate limit with no time": (rate_limit(), {}, NextStep(Decision.WAIT, pause=15)),
    "the same, with a short patience": (
        rate_limit(),
        {"longest_wait": 5},
        NextStep(Decision.WAIT, pause=5),
    ),
    "a rate limit that lifts in time": (rate_limit(90), {}, NextStep(Decision.WAIT, pause=90)),
    "a rate limit that has lifted": (rate_limit(-5), {}, NextStep(Decision.WAIT, pause=0)),
    "a rate limit that lifts too late": (rate_limit(91), {}, CLOSES_LANE),
    "waiting is switched off": (rate_limit(), {"longest_wait": 0}, CLOSES_LANE),
    "a second rate limit": (
        rate_limit(1),
        {"rate_limits_met": 1},
        NextStep(Decision.WAIT, pause=1),
    ),
    "a third rate limit": (
        rate_limit(1),
        {"rate_limits_met": 2},
        NextStep(Decision.STOP, Status.PAUSED, math.inf),
    ),
    "a rate limit, with another provider": (
        rate_limit(3600),
        {"can_escalate": True},
        NextStep(Decision.ESCALATE, pause=math.inf),
    ),
}


@pytest.mark.parametrize(("failure", "unusual", "expected"), TABLE.values(), ids=TABLE)
def test_what_follows_a_failure(failure, unusual, expected):
    assert next_step(failure, Situation(**USUAL | unusual)) == expected


def test_only_failures_of_the_agents_own_move_to_another_model():
    situation = Situation(**USUAL | {"can_escalate": True})
    moved = {
        k for k in FailureKind if next_step(failed(k), situation).decision is Decision.ESCALATE
    }
    assert moved == {
        *("cli-error", "cut-answer", "denied-tools", "empty-answer", "idle", "limit-reached"),
        *("provider-error", "timeout", "rate-limit", "commit-refused", "config-changed"),
        *("conflict", "gate", "no-summary", "no-verdict", "no-work", "overreach", "self-check"),
        *("credential-in-work", "nested-repository", "unkept-promise"),
        *("submodule-secret", "undeclared-deletion", "undeclared-submodule", "wrong-branch"),
    }

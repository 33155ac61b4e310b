"""What each kind of failure means for the plan's next attempt."""

import shlex

from receipts import policy
from receipts.schema import Failure, Receipt
from router.config.loader import Config
from router.engine.workspace.checkout import Checkout
from router.errors import Exit, FailureKind
from router.gsd.plans import VERIFICATION, Plan

# The agent finished cleanly and its work was found wanting, so a person can put it right.
_REMEDIES: dict[str, str] = {
    FailureKind.CONFLICT: "git merge {home}, resolve the conflicts and commit",
    FailureKind.GATE: "git merge {home} and fix the failure",
    FailureKind.UNDECLARED_DELETION: "restore the files",
    FailureKind.UNDECLARED_SUBMODULE: "undo the change, or list the submodule in the plan",
    FailureKind.SUBMODULE_SECRET: "git submodule update, take the file out of its commits",
    FailureKind.CONFIG_CHANGED: "undo the change",
    FailureKind.OVERREACH: "undo the change",
    FailureKind.COMMIT_REFUSED: "fix what the hook reports",
    FailureKind.WRONG_BRANCH: "switch back, bringing the work along",
    FailureKind.SELF_CHECK: "finish the work and correct the summary",
    FailureKind.HALTED: "do what its summary asks for and remove `status: halted`",
    FailureKind.NO_WORK: "do the work",
    FailureKind.NO_SUMMARY: "finish the work and write the summary",
}
_OURS = (FailureKind.UNJUDGED, FailureKind.GIT, FailureKind.IO)
# Another model would not do better.
_NOT_THE_AGENTS = (
    *_OURS,
    FailureKind.SETUP,
    FailureKind.SYSTEM,
    FailureKind.NETWORK,
    FailureKind.UNKNOWN_MODEL,
)


def is_tainted(receipt: Receipt) -> bool:
    """Its work may be another model's, and must never be merged."""
    wrong = receipt.failure is not None and receipt.failure.exit_code == Exit.WRONG_MODEL
    return wrong or receipt.runtime_enforced is False


def is_forbidden(config: Config, receipt: Receipt) -> bool:
    """Its model or lane has been ruled out since, so its work must not pass for another's."""
    keys = config.agent_keys(receipt.agent)
    return bool(receipt.route and policy.refusal(keys, receipt.agent, receipt.route))


def is_judged_again(config: Config, proof: str | None, plan: Plan, receipt: Receipt) -> bool:
    """Whether the work may be merged as it now stands, with no new run of the agent."""
    has_proof = (proof or config.settings.proof) != "wire" or receipt.runtime_enforced is True
    return (
        receipt.cli.finished
        and receipt.failure is not None
        and receipt.failure.kind in (*_REMEDIES, *_OURS)
        and receipt.phase is not None
        and receipt.phase.plan_sha256 == plan.sha256
        and has_proof
    )


def is_worth_retrying(cause: Failure) -> bool:
    return cause.exit_code == Exit.FAILED and cause.kind not in _NOT_THE_AGENTS


def with_way_on(cause: Failure, checkout: Checkout, in_place: bool) -> Failure:
    """`cause`, with where the work is and how to go on."""
    if cause.kind == FailureKind.CLI_ERROR:  # its fix names a flag of `run`
        cause = cause.model_copy(update={"fix": None})
    if checkout.plan.id == VERIFICATION:
        return cause.model_copy(update={"fix": cause.fix or "run the command again"})
    way = f"its work is kept on {checkout.branch}; run the command again to go on from there"
    if cause.exit_code == Exit.WRONG_MODEL:
        way = f"its work is on {checkout.branch}, unmerged; the next run starts the plan afresh"
    elif remedy := _REMEDIES.get(cause.kind):
        home = checkout.integration.home
        remedy = remedy.format(home=checkout.repo.main.tip(home) if home == "HEAD" else home)
        place = f"cd {shlex.quote(str(checkout.tree.project))}"
        steps = f"{place}, {remedy}"
        if in_place:
            steps = f"git switch {checkout.branch}, {remedy}, commit and switch back"
        way += f". To put it right yourself first: {steps}"
    fix = f"{cause.fix}. Otherwise {way}" if cause.kind in _REMEDIES and cause.fix else None
    return cause.model_copy(update={"fix": fix or "; ".join(filter(None, (cause.fix, way)))})

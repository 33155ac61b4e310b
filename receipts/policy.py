"""Checks a run against a `Policy`. The runner and `receipts verify` use the same checks."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from receipts.errors import Exit, FailureKind
from receipts.model_names import ALIAS_LINES, canonical, same_model
from receipts.proof import differs
from receipts.records import Failure, Policy, RouteRecord
from receipts.schema import Receipt


def refusal(policy: Policy, agent: str, route: RouteRecord) -> Failure | None:
    """Why the policy forbids this lane or model, or None if it allows both."""
    lanes, models = policy.allowed_lanes, policy.allowed_models
    if lanes is not None and route.lane.lower() not in (lane.strip().lower() for lane in lanes):
        message = f"{agent} may not use the {route.lane} lane: allowed_lanes is {list(lanes)}"
        fix = "bind it to a model on an allowed lane, or add the lane to allowed_lanes"
    elif models is not None and not any(_allows(pattern, route) for pattern in models):
        model = route.cli_model or "whichever model the CLI picks"
        message = f"{agent} may not run on {model}: allowed_models is {list(models)}"
        fix = "bind it to an allowed model, or add the model to allowed_models"
    else:
        return None
    return Failure(kind=FailureKind.POLICY, message=message, fix=fix, exit_code=Exit.DENIED)


def stray_subagent(policy: Policy, receipt: Receipt) -> Failure | None:
    """A failure for the first subagent or side call on another model, if that is forbidden."""
    if policy.subagents_may_differ is not False or not receipt.route:
        return None
    for model in helper_models(receipt):
        if not receipt.route.cli_model or differs(receipt.route, model):
            bound = receipt.route.cli_model or "a pinned model"
            return Failure(
                kind=FailureKind.POLICY,
                message=f"a subagent or side call used {model}, not {bound}",
                fix="pin the CLI's subagents to the same model, or set subagents_may_differ = true",
                exit_code=Exit.WRONG_MODEL,
            )
    return None


def overspend(policy: Policy, receipt: Receipt) -> Failure | None:
    """A failure if there is a cost ceiling, and the cost is above it or unknown."""
    ceiling = policy.max_cost_usd
    usd = receipt.cost.usd if receipt.cost else None
    if ceiling is None or (usd is not None and usd <= ceiling):
        return None
    if usd is None:
        message = f"the cost is unknown, so it is not shown to be within ${ceiling:g}"
        fix = "use a model with a known price, or unset max_cost_usd for this agent"
    else:
        message = f"cost ${usd:g}, over the ceiling of ${ceiling:g}"
        fix = "split the work, or raise max_cost_usd"
    return Failure(kind=FailureKind.POLICY, message=message, fix=fix, exit_code=Exit.WRONG_MODEL)


def breaches(policy: Policy, receipt: Receipt) -> list[Failure]:
    """Every way in which a finished run broke the policy."""
    route = refusal(policy, receipt.agent, receipt.route) if receipt.route else None
    found = route, stray_subagent(policy, receipt), overspend(policy, receipt)
    return [failure for failure in found if failure]


def helper_models(receipt: Receipt) -> Iterator[str]:
    """The models of subagent and side calls, as the tap saw them or the CLI reported them."""
    for call in receipt.layers.wire.evidence.calls:
        if call.call_class in ("subagent", "side"):
            yield from filter(None, (call.requested_model, call.served_model))
    for report in receipt.layers.diagnostics.evidence.reports:
        if report.call_class in ("subagent", "side"):
            yield report.model


def _allows(pattern: str, route: RouteRecord) -> bool:
    pattern, model = pattern.strip().lower(), (route.cli_model or "").lower()
    if not model:
        return pattern == "*"
    if "*" not in pattern and "?" not in pattern:
        return same_model(pattern, model)
    # An alias may move to any model of its product lines, so a glob must cover each line whole.
    lines = [f"claude-{line}-*" for line in ALIAS_LINES.get(canonical(model), ())]
    covers_lines = bool(lines) and all(_glob_matches(pattern, line, route) for line in lines)
    return covers_lines or _glob_matches(pattern, model, route)


def _glob_matches(glob: str, model: str, route: RouteRecord) -> bool:
    glob = glob.replace(".", "-").replace("[", "[[]")  # `[1m]` is part of a name
    prefixes = ["", f"{route.provider_family}/", f"{route.lane}/"] if "/" in glob else [""]
    names = (prefix + name for prefix in prefixes for name in (model, canonical(model)))
    return any(fnmatchcase(name.replace(".", "-"), glob) for name in names)

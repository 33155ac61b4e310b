"""Checks a run against a `Policy`. The runner and `receipts verify` use the same checks."""

from collections.abc import Iterator

from receipts.errors import Exit, FailureKind
from receipts.model_names import canonical, same_model
from receipts.model_names.patterns import glob_matches, is_glob, lines_of
from receipts.proof import differs, is_bound, main_names
from receipts.records import Failure, Policy, RouteRecord
from receipts.schema import CallClass, Receipt


def refusal(policy: Policy, agent: str, route: RouteRecord) -> Failure | None:
    """Why the policy forbids this lane or model, or None if it allows both."""
    lanes, models = policy.allowed_lanes, policy.allowed_models
    if lanes is not None and route.lane.lower() not in (lane.strip().lower() for lane in lanes):
        message = f"{agent} may not use the {route.lane} lane: allowed_lanes is {list(lanes)}"
        fix = "bind it to a model on an allowed lane, or add the lane to allowed_lanes"
    elif not allows(policy, route, route.cli_model or ""):
        model = route.cli_model or "whichever model the CLI picks"
        message = f"{agent} may not run on {model}: allowed_models is {list(models or ())}"
        fix = "bind it to an allowed model, or add the model to allowed_models"
    else:
        return None
    return Failure(kind=FailureKind.POLICY, message=message, fix=fix, exit_code=Exit.DENIED)


def allows(policy: Policy, route: RouteRecord, model: str) -> bool:
    """Whether `allowed_models` lets this model run on the route's lane."""
    patterns = policy.allowed_models
    return patterns is None or any(_matches(pattern, model, route) for pattern in patterns)


def stray_subagent(policy: Policy, receipt: Receipt) -> Failure | None:
    """A failure for the first subagent or side call on a model that the policy forbids."""
    if not (route := receipt.route):
        return None
    if policy.subagents_may_differ is False:
        for model in _other_models(receipt, "subagent", "side"):
            bound = route.cli_model or "a pinned model"
            fix = "pin the CLI's subagents to the same model, or set subagents_may_differ = true"
            return _breach(f"a subagent or side call used {model}, not {bound}", fix)
    if policy.allowed_models is not None:
        for model in _other_models(receipt, "subagent"):
            if not allows(policy, route, model):
                message = (
                    f"a subagent used {model}: allowed_models is {list(policy.allowed_models)}"
                )
                return _breach(
                    message, "add it to allowed_models, or have subagents use one of those"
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
    return _breach(message, fix)


def breaches(policy: Policy, receipt: Receipt) -> list[Failure]:
    """Every way in which a finished run broke the policy."""
    route = refusal(policy, receipt.agent, receipt.route) if receipt.route else None
    found = route, stray_subagent(policy, receipt), overspend(policy, receipt)
    return [failure for failure in found if failure]


def _breach(message: str, fix: str) -> Failure:
    return Failure(kind=FailureKind.POLICY, message=message, fix=fix, exit_code=Exit.WRONG_MODEL)


def _other_models(receipt: Receipt, *classes: CallClass) -> Iterator[str]:
    """The models of these calls that are not the main loop's.

    A name that was asked for counts unless it is known to be the same. One in a reply counts only
    if it is known to differ, since it may be a gateway's own name for what was asked.
    """
    route, layers = receipt.route, receipt.layers
    calls = [call for call in layers.wire.evidence.calls if call.call_class in classes]
    reports = [it for it in layers.diagnostics.evidence.reports if it.call_class in classes]
    asked = dict.fromkeys(filter(None, (call.requested_model for call in calls)))
    asked |= dict.fromkeys(report.model for report in reports if report.asked)
    named = [name for call in calls for name in call.served_names] + [it.model for it in reports]
    if not (route and route.cli_model):
        yield from (*asked, *named)
        return
    ours = main_names(receipt) if asked else []  # such as the deployment behind an alias
    yield from (name for name in asked if name not in ours and not is_bound(route, name))
    yield from (name for name in dict.fromkeys(named) if differs(route, name))


def _matches(pattern: str, model: str, route: RouteRecord) -> bool:
    pattern, model = pattern.strip().lower(), model.lower()
    if not model:
        return pattern == "*"
    if not is_glob(pattern):
        return same_model(pattern, model)
    # An alias may move to any model of its product lines, so a glob must cover each line whole.
    lines = lines_of(model)
    covers_lines = bool(lines) and all(_glob_matches(pattern, line, route) for line in lines)
    return covers_lines or _glob_matches(pattern, model, route)


def _glob_matches(glob: str, model: str, route: RouteRecord) -> bool:
    prefixes = ["", f"{route.provider_family}/", f"{route.lane}/"] if "/" in glob else [""]
    names = (prefix + name for prefix in prefixes for name in (model, canonical(model)))
    return any(glob_matches(glob, name) for name in names)

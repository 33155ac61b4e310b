"""Works out from a receipt's evidence how far its model is proven.

The runner and every reader use these functions, so a stored status or flag is never trusted.
"""

from collections.abc import Iterator
from itertools import pairwise

from receipts.model_names import compare, same_model
from receipts.records import RouteRecord
from receipts.schema import Call, ChildEvidence, Layers, LayerStatus, Receipt

# The layers of proof, each with what it does not prove.
BOUNDARIES = {
    "resolver": "Shows what the config asks for, not what ran.",
    "handoff": "Shows that a model name was ready to pass on, not that it was used.",
    "child": "Shows how Hermes built a child agent, not what the child sent.",
    "command": "Shows how the CLI was started, not what it sent.",
    "diagnostics": "What a CLI says about itself can contradict a binding, never prove one.",
    "wire": "Shows what was sent and what the endpoint said, not which weights ran.",
}


def blank_layers() -> Layers:
    return Layers.model_validate({name: {"evidence": {}} for name in BOUNDARIES})


def assess(receipt: Receipt) -> Receipt:
    """Set every status and flag from the evidence, in place."""
    found = statuses(receipt)
    for name, status in found.items():
        layer = getattr(receipt.layers, name)
        layer.status, layer.boundary = status, BOUNDARIES[name]
    receipt.resolved_by_gsd = found["resolver"] == "proven"
    receipt.passed_to_runtime = found["handoff"] == "proven"
    if "contradicted" in found.values():
        receipt.runtime_enforced = False
    else:
        ended = receipt.outcome != "running" or receipt.cli.finished
        proven = ended and found["command"] == found["wire"] == "proven"
        receipt.runtime_enforced = True if proven else "unknown"
    return receipt


def statuses(receipt: Receipt) -> dict[str, LayerStatus]:
    return {
        "resolver": "proven" if receipt.binding else "unknown",
        "handoff": _handoff(receipt),
        "child": _child(receipt.layers.child.evidence),
        "command": _command(receipt),
        "diagnostics": "contradicted" if any(_wrong_reports(receipt)) else "unknown",
        "wire": _wire(receipt),
    }


def mismatch(receipt: Receipt) -> str | None:
    """A sentence about the first main-loop turn that used another model, or None."""
    return next(_wrong_calls(receipt), None) or next(_wrong_reports(receipt), None)


def differs(route: RouteRecord | None, model: str | None) -> bool:
    """Whether `model` is known to differ from the model that the route pins."""
    if not (route and route.cli_model and model):
        return False
    return compare(route.cli_model, model, route.equivalents) == "different"


def is_bound(route: RouteRecord | None, model: str) -> bool:
    """Whether `model` is known to be the model that the route pins."""
    return bool(route and route.cli_model and same_model(route.cli_model, model, route.equivalents))


def main_calls(receipt: Receipt) -> list[Call]:
    return [call for call in receipt.layers.wire.evidence.calls if call.call_class == "main"]


def coverage_gap(receipt: Receipt, *, finished: bool) -> str | None:
    """Why the tap's calls do not account for the whole main loop, or None if they do.

    `finished` says that the CLI ended cleanly, and so must have got an answer to its last call.
    """
    calls = main_calls(receipt)
    answered = [call.answered for call in calls]
    for turn, (call, has_answer) in enumerate(zip(calls, answered, strict=True), 1):
        if not call.readable or call.stopped or (has_answer and not call.requested_model):
            return f"the tap relayed turn {turn}, but could not read it"
    if not any(answered) or (finished and not answered[-1]):
        return f"turn {len(calls)} failed, and the tap saw no later one succeed"
    counted = receipt.layers.diagnostics.evidence.turns or 0
    if counted > sum(answered):
        return f"{counted - sum(answered)} of the CLI's {counted} turns went round the tap"
    return None


def echo_gap(receipt: Receipt) -> str | None:
    """A sentence about the first answer that a gateway gave without naming its model, or None."""
    for turn, call in enumerate(main_calls(receipt), 1):
        if call.echoing_gateway and not call.served_model:
            return (
                f"on turn {turn}, {call.echoing_gateway} repeated the name that was asked for, "
                "and did not say which model answered"
            )
    return None


def undecided(receipt: Receipt) -> list[str]:
    """The main loop's names that are neither known to be the bound model, nor known to differ."""
    route = receipt.route
    if not (route and route.cli_model):
        return []
    return [
        name
        for name in answering_models(receipt)
        if compare(route.cli_model, name, route.equivalents) == "unknown"
    ]


def counted_as_bound(receipt: Receipt) -> list[str]:
    """The main loop's names that are the bound model only because `equivalent_models` says so."""
    route = receipt.route
    if not (route and route.cli_model and route.equivalents):
        return []
    return [
        name
        for name in main_names(receipt)
        if is_bound(route, name) and not same_model(route.cli_model, name)
    ]


def answering_models(receipt: Receipt) -> list[str]:
    """What answered the main loop, by the replies, else by the requests, else by the CLI."""
    answered = [call for call in main_calls(receipt) if call.answered]
    names = [
        name for call in answered for name in call.served_names or [call.requested_model or ""]
    ]
    return list(dict.fromkeys(filter(None, names or _main_reports(receipt))))


def main_names(receipt: Receipt) -> list[str]:
    """Every name that the main loop's requests, its replies or the CLI gave."""
    calls = main_calls(receipt)
    names = [name for call in calls for name in (call.requested_model, *call.served_names)]
    return list(dict.fromkeys(filter(None, names + _main_reports(receipt))))


def _main_reports(receipt: Receipt) -> list[str]:
    reports = receipt.layers.diagnostics.evidence.reports
    return [report.model for report in reports if report.call_class == "main"]


def passed_models(argv: list[str]) -> list[str]:
    return [value for flag, value in pairwise(argv) if flag == "--model"]


def _handoff(receipt: Receipt) -> LayerStatus:
    if not receipt.route:
        return "unknown"
    token = receipt.layers.handoff.evidence.token
    if not token:
        return "unknown" if receipt.route.cli_model else "not_applicable"
    return "proven" if token == receipt.route.cli_model else "contradicted"


def _child(evidence: ChildEvidence) -> LayerStatus:
    if not evidence.requested_model:
        return "not_applicable"
    if not evidence.observed_model:
        return "unknown"
    # Hermes passes a name on as it is, so a child with any other name was not given it.
    same = same_model(evidence.requested_model, evidence.observed_model)
    return "proven" if same else "contradicted"


def _command(receipt: Receipt) -> LayerStatus:
    route = receipt.route
    if not (route and route.argv and receipt.layers.command.evidence.started):
        return "unknown"
    if passed_models(route.argv) != ([route.cli_model] if route.cli_model else []):
        return "contradicted"
    bound = receipt.binding.init_token if receipt.binding else None
    if bound and not (route.cli_model and same_model(bound, route.cli_model, route.equivalents)):
        return "contradicted"
    return "proven"


def _wire(receipt: Receipt) -> LayerStatus:
    if any(_wrong_calls(receipt)):
        return "contradicted"
    pinned = receipt.route and receipt.route.cli_model
    if receipt.rehearsal or not (pinned and receipt.layers.wire.evidence.tapped):
        return "unknown"
    gap = coverage_gap(receipt, finished=receipt.cli.finished) or echo_gap(receipt)
    return "unknown" if gap or undecided(receipt) else "proven"


def _wrong_calls(receipt: Receipt) -> Iterator[str]:
    bound = receipt.route.cli_model if receipt.route else None
    if not (wrong := {name for name in main_names(receipt) if differs(receipt.route, name)}):
        return
    for turn, call in enumerate(main_calls(receipt), 1):
        if call.requested_model in wrong:
            stopped = " (stopped before it was sent)" if call.stopped else ""
            yield f"turn {turn} asked {call.host} for {call.requested_model}, not {bound}{stopped}"
        for name in filter(wrong.__contains__, call.served_names):
            in_header = name == call.served_model and call.named_by not in (None, "body")
            source = f" (says {call.named_by})" if in_header else ""
            yield f"turn {turn} was answered by {name}, not {bound}{source}"


def _wrong_reports(receipt: Receipt) -> Iterator[str]:
    for report in receipt.layers.diagnostics.evidence.reports:
        if receipt.route and report.call_class == "main" and differs(receipt.route, report.model):
            when = f"on turn {report.turn}" if report.turn else "for this run"
            lane, bound = receipt.route.lane, receipt.route.cli_model
            yield f"{lane} reported {report.model} {when}, not {bound}"

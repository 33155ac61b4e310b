"""Names every model that took part in a run, and says where a name was in doubt."""

import json
from collections.abc import Iterator

from attrs import frozen

from receipts.model_names import same_model
from receipts.proof import answering_models, counted_as_bound, undecided
from receipts.schema import Receipt

_ROLES = {"subagent": "subagent", "side": "side call", "other-program": "another program"}


@frozen
class Participant:
    model: str
    role: str
    """`main`, `subagent`, `side call`, `advisor` or `another program`."""


def participants(receipt: Receipt) -> list[Participant]:
    """Each model with its role, the main loop's first. Stopped and refused calls took no part."""
    helpers = [
        Participant(name, call.purpose or _ROLES[call.call_class])
        for call in receipt.layers.wire.evidence.calls
        if call.call_class != "main" and not call.stopped and (call.status or 0) < 300
        for name in call.served_names or filter(None, [call.requested_model])
    ]
    helpers += [
        Participant(report.model, _ROLES[report.call_class])
        for report in receipt.layers.diagnostics.evidence.reports
        if report.call_class != "main"
    ]
    found = [Participant(name, "main") for name in answering_models(receipt)]
    # A side call is also how a CLI warms up for a subagent, or reports one that it cannot place.
    for helper in sorted(dict.fromkeys(helpers), key=lambda it: it.role == _ROLES["side"]):
        like = (it for it in found if helper.role in (it.role, _ROLES["side"]))
        if not any(same_model(it.model, helper.model) for it in like):
            found.append(helper)
    return found


def remarks(receipt: Receipt) -> Iterator[str]:
    """What the bound model's name alone would leave unsaid about a run."""
    route = receipt.route
    bound = route.cli_model if route and not route.floating else None
    used = [] if receipt.rehearsal else participants(receipt)
    others = [it for it in used if not (bound and same_model(bound, it.model))]
    if main := [it.model for it in others if it.role == "main"]:
        yield f"answered by {', '.join(main)}"
    if helpers := [f"{it.model} ({it.role})" for it in others if it.role != "main"]:
        yield f"also used {', '.join(helpers)}"
    for name in counted_as_bound(receipt):
        yield f"counted {name} as {route and route.cli_model}, by equivalent_models"
    if doubt := cannot_tell(receipt):
        yield "; ".join(doubt)


def cannot_tell(receipt: Receipt) -> tuple[str, str] | None:
    """A sentence about the names that could not be judged, and the line that would settle it."""
    if not (receipt.route and (names := undecided(receipt))):
        return None
    bound = receipt.route.cli_model
    line = f"{json.dumps(bound)} = {json.dumps(names)}"
    return (
        f"cannot tell whether {', '.join(names)} is {bound}",
        f"if it is, add `{line}` under [equivalent_models]",
    )

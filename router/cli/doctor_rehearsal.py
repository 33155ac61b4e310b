"""`modelbind doctor --rehearse`: what each CLI really sends, at no cost."""

from attrs import Factory, define

from receipts.redaction.redact import redacted
from receipts.reports.phrases import count
from receipts.reports.text import field
from receipts.schema import Failure
from router.binding.resolver import agents
from router.config.loader import Config
from router.doctor.lanes import Diagnosis
from router.gsd.channel import probe_channel
from router.lanes.hermes.delegation import LANE
from router.lanes.nested_run import require_a_way_out


@define
class Rehearsed:
    lines: list[str] = Factory(list)
    document: dict[str, object] = Factory(dict)
    problems: list[Failure] = Factory(list)


def rehearsals(config: Config, lanes: list[Diagnosis]) -> Rehearsed:
    from router.doctor.rehearsal import rehearse
    from router.system.signals import until_signalled

    require_a_way_out(config.environ)
    result, documents = Rehearsed(), []
    for one in until_signalled(rehearse(config, agents(config))):
        receipt, call = redacted(one.receipt, config.environ), one.call
        documents.append({"agents": one.agents, "receipt": receipt.model_dump(mode="json")})
        route = receipt.route
        bound = f"{route.lane}: {route.cli_model or '(unpinned)'}" if route else "no route"
        result.lines += "", f"rehearsal of {bound}, for {count(len(one.agents), 'agent')}"
        if call:
            effort = f", effort {call.effort}" if call.effort else ""
            result.lines.append(field("sends", f"{call.requested_model} to {call.host}{effort}"))
        if receipt.failure:
            result.lines.append(field("error", receipt.failure.message))
            result.problems.append(receipt.failure)
    result.document["rehearsals"] = documents
    if any(found.lane.name == LANE and found.installed for found in lanes):
        channel = probe_channel(config)
        state = "available" if channel.available else "not available"
        result.lines += (
            "",
            f"a model for each child agent is {state}",
            field("seen", channel.reason),
        )
        result.document["runtime_binding_channel"] = {
            "available": channel.available,
            "reason": channel.reason,
            "receipt": channel.receipt and channel.receipt.model_dump(mode="json"),
        }
    return result

"""Short texts for a receipt's facts, so that every format words them alike."""

from collections.abc import Iterable
from datetime import UTC, datetime

from attrs import frozen

from receipts.proof import BOUNDARIES, main_calls, mismatch, passed_models, statuses
from receipts.records import BindingRecord, Failure
from receipts.schema import Cost, Receipt, Usage

NOTHING = "-"


@frozen
class LayerRow:
    name: str
    status: str
    evidence: str
    boundary: str


def model(receipt: Receipt) -> str:
    if not receipt.route:
        return NOTHING
    return receipt.route.cli_model or "(unpinned)"


def lane(receipt: Receipt) -> str:
    return receipt.route.lane if receipt.route else NOTHING


def work(receipt: Receipt) -> str:
    """The plan, or else the agent."""
    return receipt.phase.plan if receipt.phase and receipt.phase.plan else receipt.agent


def is_by_hand(receipt: Receipt) -> bool:
    """Whether it records a plan that a person finished."""
    is_plan = bool(receipt.phase and receipt.phase.plan)
    is_done = is_plan and receipt.outcome == "succeeded"
    return is_done and not receipt.route and receipt.cli.exit_code is None  # cross-AI has one


def is_agents(receipt: Receipt) -> bool:
    """Whether it records an agent's run, and not a person's work or a phase run as a whole."""
    return not (is_by_hand(receipt) or (receipt.phase and receipt.phase.whole_run))


def proof(receipt: Receipt) -> str:
    """How far the model is proven, in one word, worked out from the evidence."""
    found = statuses(receipt)
    if "contradicted" in found.values():
        return "contradicted"
    if receipt.rehearsal:
        return "rehearsal"
    if not (receipt.route and receipt.route.cli_model):
        return "none"
    return next((n for n in ("wire", "command", "resolver") if found[n] == "proven"), "none")


def proof_sentence(receipt: Receipt) -> str:
    reached = proof(receipt)
    if is_by_hand(receipt):
        return "none: a person finished this plan, so its work is attributed to no model"
    if reached == "contradicted":
        how = contradiction(receipt) or ""
        already_said = receipt.failure and how in receipt.failure.message
        return reached if already_said else f"{reached}: {how}"
    if receipt.route and not receipt.route.cli_model:
        return "none: no model was pinned, so the CLI chose its own"
    return {
        "wire": "wire: every main-loop request carried this model",
        "command": "command: the CLI was started with this model; unproven on the wire",
        "resolver": "resolver: the config asks for this model; nothing was started",
        "rehearsal": "rehearsal: no provider was reached, so this proves no run",
        "none": "none: no model was bound",
    }[reached]


def contradiction(receipt: Receipt) -> str | None:
    """A sentence about the evidence of another model, or None if there is none."""
    broken = [row for row in layers(receipt) if row.status == "contradicted"]
    if not broken:
        return None
    first = broken[0]
    bound = receipt.binding.init_token if receipt.binding else model(receipt)
    if first.name == "child":
        bound = receipt.layers.child.evidence.requested_model or bound
    return mismatch(receipt) or f"{bound} was bound, but the {first.name} shows {first.evidence}"


def layers(receipt: Receipt) -> list[LayerRow]:
    found, child = statuses(receipt), receipt.layers.child.evidence
    reports = receipt.layers.diagnostics.evidence.reports
    reported = _distinct(report.model for report in reports if report.call_class == "main")
    evidence = {
        "resolver": _resolver(receipt.binding) if receipt.binding else "",
        "handoff": receipt.layers.handoff.evidence.token or "",
        "child": child.observed_model or "",
        "command": _command(receipt),
        "diagnostics": f"the CLI named {reported}" if reported else "",
        "wire": _wire(receipt),
    }
    return [LayerRow(name, found[name], evidence[name], BOUNDARIES[name]) for name in found]


def confinement(mechanism: str | None) -> str | None:
    return mechanism if mechanism in (None, "unconfined") else f"confined by {mechanism}"


def problem(failure: Failure) -> str:
    return f"{failure.where}: {failure.message}" if failure.where else failure.message


def problem_and_fix(failure: Failure) -> list[str]:
    return [problem(failure), *([f"Fix: {failure.fix}"] if failure.fix else [])]


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def tokens(usage: Usage | None) -> str:
    return f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage else NOTHING


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def cost(spent: Cost | None) -> str:
    if not spent:
        return NOTHING
    if spent.usd is None:
        return "unknown"
    return dollars(spent.usd) + (" (notional)" if spent.notional else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first names in sorted order, and how many more there are."""
    ordered = sorted(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest


def _resolver(binding: BindingRecord) -> str:
    where = binding.where
    place = f"{where.file}:{where.line}" if where and where.line else where or binding.source
    return f"{binding.kind}, from {place}"


def _command(receipt: Receipt) -> str:
    if not (receipt.route and receipt.layers.command.evidence.started):
        return "not started"
    passed = passed_models(receipt.route.argv)
    return " ".join(f"--model {name}" for name in passed) or "no --model (unpinned)"


def _wire(receipt: Receipt) -> str:
    if not (calls := main_calls(receipt)):
        return "no main-loop call seen" if receipt.layers.wire.evidence.tapped else "not tapped"
    sent = _distinct(call.requested_model or "an unreadable model" for call in calls)
    served = _distinct(name for call in calls for name in call.served_names)
    answered = f", answered by {served}" if served and served != sent else ""
    sources = _distinct(call.named_by for call in calls if call.named_by).replace(
        "body", "the body"
    )
    named_by = f"; named by {sources}" if sources else ""
    return f"{count(len(calls), 'call')} for {sent}{answered}{named_by}"


def _distinct(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))

"""The data that all report formats share: the receipts in scope, and the gate's verdict."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import asdict, frozen

from receipts.gate.verify import Check, Gate, Verdict
from receipts.proof import assess
from receipts.records import Failure
from receipts.reports import phrases
from receipts.reports.models_used import participants, remarks
from receipts.schema import Cost, Receipt
from receipts.storage.liveness import state
from receipts.storage.store import ReceiptOrError, short_id


@frozen
class ReportData:
    verdict: Verdict
    receipts: list[Receipt]
    """Oldest first, earlier attempts included."""

    @property
    def runs(self) -> list[Receipt]:
        """The receipts of agents."""
        return list(filter(phrases.is_agents, self.receipts))

    @classmethod
    def of(cls, entries: Iterable[ReceiptOrError], gate: Gate) -> "ReportData":
        entries = list(entries)
        receipts = [assess(entry) for entry in entries if isinstance(entry, Receipt)]
        return cls(gate.judge(entries), sorted(receipts, key=lambda receipt: receipt.id))


@frozen
class Row:
    """One check, as the cells of a table."""

    result: str
    work: str
    lane: str
    model: str
    proof: str
    id: str


def headline(verdict: Verdict) -> str:
    total = verdict.passes + verdict.failures
    line = f"{verdict.passes:,} of {total:,} passed, with {verdict.require} proof required"
    if verdict.unreadable:
        line += f"; {phrases.count(len(verdict.unreadable), 'file')} unreadable"
    return "; ".join(filter(None, (line, caveat_counts(verdict))))


def caveat_counts(verdict: Verdict) -> str:
    """Such as `2 untested, 1 approved by a person`. Empty if every pass is a plain one."""
    return ", ".join(f"{count:,} {caveat}" for caveat, count in verdict.caveats.items())


def caveats(verdict: Verdict) -> list[str]:
    """Each caveat once, after the work that it is about."""
    names: dict[str, list[str]] = {}
    for check in verdict.checks:
        for text in check.caveats.values():
            names.setdefault(text, []).append(check.name)
    return [f"{', '.join(dict.fromkeys(which))}: {text}" for text, which in names.items()]


def table_checks(verdict: Verdict) -> list[Check]:
    """The checks of runs and plans, failures first. Other checks appear only in `problems`."""
    checks = (check for check in verdict.checks if check.receipt or check.phase)
    return sorted(checks, key=lambda check: check.passed)


def row(check: Check) -> Row:
    result, receipt = "pass" if check.passed else "FAIL", check.receipt
    if not receipt:
        return Row(result, check.name, *[phrases.NOTHING] * 4)
    facts = phrases.lane(receipt), phrases.model(receipt), phrases.proof(receipt)
    return Row(result, check.name, *facts, short_id(receipt.id))


def title(check: Check) -> str:
    """A check's heading: the work, its agent and its model."""
    if not (receipt := check.receipt):
        return check.name
    who = check.name if check.name == receipt.agent else f"{check.name} ({receipt.agent})"
    return f"{who} on {phrases.model(receipt)}" if receipt.route else who


def problems(verdict: Verdict) -> Iterator[tuple[str, Failure]]:
    """Every fault with the title of its check, and then every unreadable file."""
    for check in verdict.checks:
        for fault in check.faults:
            yield title(check), fault
    for failure in verdict.unreadable:
        yield "unreadable receipt", failure


def notes(verdict: Verdict) -> list[str]:
    """The gate's notes, after those on each check's models and its caveats."""
    on_models = (
        f"{title(check)}: {remark}"
        for check in verdict.checks
        if check.receipt
        for remark in remarks(check.receipt)
    )
    return [*dict.fromkeys(on_models), *caveats(verdict), *verdict.notes]


def total_cost(receipts: Iterable[Receipt]) -> str:
    """The estimated cost of the runs, with "at least" if some costs are unknown."""
    costs = [r.cost for r in receipts if r.cost or r.layers.command.evidence.started]
    known = [cost for cost in costs if cost and cost.usd is not None]
    if not known:
        return "unknown" if costs else phrases.NOTHING
    total = Cost(usd=sum(c.usd or 0 for c in known), notional=all(c.notional for c in known))
    partly = " (partly notional)" if not total.notional and any(c.notional for c in known) else ""
    return ("" if len(known) == len(costs) else "at least ") + phrases.cost(total) + partly


def receipt_document(receipt: Receipt) -> dict[str, Any]:
    """The receipt as JSON data, with its statuses recomputed and `state` and `proof` added."""
    document = assess(receipt).model_dump(mode="json")
    return {**document, "state": state(receipt), "proof": phrases.proof(receipt)}


def verdict_document(verdict: Verdict) -> dict[str, Any]:
    return {
        "passed": verdict.passed,
        "exit_code": verdict.exit_code,
        "require": verdict.require,
        "passes": verdict.passes,
        "failures": verdict.failures,
        "checks": [_check_document(check) for check in verdict.checks],
        "unreadable": [failure.model_dump(mode="json") for failure in verdict.unreadable],
        "notes": notes(verdict),
    }


def _check_document(check: Check) -> dict[str, Any]:
    receipt = check.receipt
    route = receipt.route if receipt else None
    return {
        "name": check.name,
        "passed": check.passed,
        "phase": check.phase.phase if check.phase else None,
        "receipt": receipt.id if receipt else None,
        "agent": receipt.agent if receipt else None,
        "lane": route.lane if route else None,
        "model": route.cli_model if route else None,
        "models": [asdict(it) for it in participants(receipt)] if receipt else [],
        "proof": phrases.proof(receipt) if receipt else "none",
        "faults": [fault.model_dump(mode="json") for fault in check.faults],
        "caveats": {caveat.name.lower(): text for caveat, text in check.caveats.items()},
    }

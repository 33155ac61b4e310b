"""GitHub-flavoured Markdown, for a step summary or a comment."""

import re
from collections.abc import Iterator

from receipts.gate.verify import Check
from receipts.redaction.terminal import one_line
from receipts.reports import phrases
from receipts.reports.model import (
    ReportData,
    headline,
    notes,
    problems,
    row,
    table_checks,
    total_cost,
)

# Markup, and what GitHub would turn into a link, a mention, an emoji or mathematics.
_SPECIAL = r"[\\`*_\[\]<>|&~$#!]|:(?=\S)|(?<=www)\."


def render(report: ReportData) -> str:
    return "\n".join(lines(report))


def lines(report: ReportData) -> Iterator[str]:
    """The report's lines, most important first, so that the end can be cut off."""
    verdict = report.verdict
    yield f"### {'✅' if verdict.passed else '❌'} modelbind: {headline(verdict)}"
    yield ""
    for title, fault in problems(verdict):
        yield f"- **{escape(title)}**: {escape(phrases.problem(fault))}"
        if fault.fix:
            yield f"  - Fix: {_with_code(fault.fix)}"
    if not verdict.passed:
        yield ""
    if checks := table_checks(verdict):
        yield "| | Work | Agent | Lane | Model | Proof | Time | Cost | Receipt |"
        yield "|---|---|---|---|---|---|--:|--:|---|"
        yield from map(_row, checks)
        yield ""
    for note in notes(verdict):
        yield f"Note: {escape(note)}."
        yield ""
    runs, cost = phrases.count(len(report.runs), "run"), total_cost(report.receipts)
    yield f"{runs}, estimated cost {escape(cost)}. Receipts are not signed."


def escape(text: str) -> str:
    # GitHub finds mentions after it has read the escapes, so only a code span stops them.
    return re.sub("@+", r"`\g<0>`", re.sub(_SPECIAL, r"\\\g<0>", one_line(text)))


def _with_code(text: str) -> str:
    """Escape the text, but keep its code spans, in which markup has no effect."""
    parts = re.split(r"(?<![`@])(`[^`]+`)(?![`@])", one_line(text))
    return " ".join(filter(None, (p if at % 2 else escape(p) for at, p in enumerate(parts))))


def _row(check: Check) -> str:
    facts, receipt = row(check), check.receipt
    cells = (
        facts.work,
        receipt.agent if receipt else phrases.NOTHING,
        facts.lane,
        facts.model,
        facts.proof,
        phrases.duration(receipt.duration_s if receipt else None),
        phrases.cost(receipt.cost if receipt else None),
        facts.id,
    )
    return f"| {'✅' if check.passed else '❌'} | {' | '.join(map(escape, cells))} |"

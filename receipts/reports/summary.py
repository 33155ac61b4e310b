"""The gate's verdict as plain text."""

from attrs import astuple

from receipts.gate.verify import Verdict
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
from receipts.reports.text import field, table


def summary(verdict: Verdict) -> str:
    """The table, each failure with its fix, then the verdict: a CI log opens at its end."""
    rows = [astuple(row(check)) for check in table_checks(verdict)]
    header = "", "WORK", "LANE", "MODEL", "PROOF", "RECEIPT"
    blocks = [table(header, rows, fold=3)] if rows else []
    if unlisted := verdict.passes + verdict.failures - len(verdict.checks):
        blocks.append(f"... and {unlisted:,} more, which `modelbind receipts report` lists")
    for title, fault in problems(verdict):
        lines = [one_line(title), field("error", phrases.problem(fault))]
        blocks.append("\n".join(lines + ([field("fix", fault.fix)] if fault.fix else [])))
    blocks += [field("note", note) for note in notes(verdict)]
    blocks.append(f"{'PASSED' if verdict.passed else 'FAILED'}: {headline(verdict)}")
    return "\n\n".join(blocks)


def render(report: ReportData) -> str:
    runs = phrases.count(len(report.runs), "run")
    return f"{summary(report.verdict)}\n{runs}, estimated cost {total_cost(report.receipts)}"

"""The gate's verdict as plain text."""

from attrs import astuple

from receipts import words
from receipts.checks import Verdict
from receipts.formats.text import field, table
from receipts.report import Report, headline, problems, row, tabled, total_cost
from receipts.text import one_line


def summary(verdict: Verdict) -> str:
    """The table, each fault with its fix, and last, where a CI log opens, the verdict."""
    rows = [astuple(row(check)) for check in tabled(verdict)]
    header = "", "WORK", "LANE", "MODEL", "PROOF", "RECEIPT"
    blocks = [table(header, rows, fold=3)] if rows else []
    if unlisted := verdict.passes + verdict.failures - len(verdict.checks):
        blocks.append(f"... and {unlisted:,} more, which `modelbind receipts report` lists")
    for title, fault in problems(verdict):
        lines = [one_line(title), field("error", words.problem(fault))]
        blocks.append("\n".join(lines + ([field("fix", fault.fix)] if fault.fix else [])))
    blocks += [field("note", note) for note in verdict.notes]
    blocks.append(f"{'PASSED' if verdict.passed else 'FAILED'}: {headline(verdict)}")
    return "\n\n".join(blocks)


def render(report: Report) -> str:
    runs = words.count(len(report.receipts), "run")
    return f"{summary(report.verdict)}\n{runs}, estimated cost {total_cost(report.receipts)}"

"""Receipts, labelled fields and tables as plain text, for 80 columns and no colour."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC

from receipts.redaction.terminal import inert, one_line
from receipts.reports import phrases
from receipts.reports.models_used import remarks
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import state
from receipts.storage.store import short_id

WIDTH = 80


def show(receipt: Receipt) -> str:
    """One receipt in full: what happened and the fix first, then the evidence."""
    on = f" on {phrases.model(receipt)}" if receipt.route else ""
    lines = [one_line(f"{receipt.agent}{on}: {state(receipt)}")]
    lines += [field(label, value) for label, value in facts(receipt)]
    lines.append("")
    for row in phrases.layers(receipt):
        lines.append(field(f"{row.name:<12} {row.status.replace('_', ' '):<14}", row.evidence))
    return "\n".join(lines)


def listing(receipts: Iterable[Receipt]) -> str:
    """One line for each receipt."""
    rows = [
        (
            short_id(receipt.id),
            f"{receipt.started_at.astimezone(UTC):%m-%d %H:%M}",
            phrases.work(receipt).removeprefix("gsd-"),
            phrases.lane(receipt),
            phrases.model(receipt),
            state(receipt),
            phrases.proof(receipt),
        )
        for receipt in receipts
    ]
    return table(("ID", "UTC", "WORK", "LANE", "MODEL", "STATE", "PROOF"), rows, fold=4)


def facts(receipt: Receipt) -> Iterator[tuple[str, str]]:
    """A label and a value for each thing that the receipt records, but for its layers."""
    if failure := receipt.failure:
        yield "error", phrases.problem(failure)
        if failure.fix:
            yield "fix", failure.fix
        if failure.retry_at:
            yield "retry", phrases.moment(failure.retry_at)
    yield "proof", phrases.proof_sentence(receipt)
    if route := receipt.route:
        effort = receipt.binding.reasoning_effort if receipt.binding else None
        lane = _join(
            f"{route.lane} {receipt.cli.version or ''}".strip(),
            receipt.cli.auth,
            receipt.access and f"{receipt.access} access",
            phrases.confinement(receipt.confinement),
            effort and f"{effort} effort",
            "floating alias" if route.floating else None,
        )
        yield "lane", lane
    for remark in remarks(receipt):
        yield "models", remark
    if receipt.phase:
        yield "phase", _phase(receipt.phase)
        for promise in receipt.phase.unkept:
            yield "unkept", promise
        if edited := receipt.phase.edited_later:
            yield "edited", f"after the agent ended: {phrases.listed(edited)}"
    took = None if receipt.duration_s is None else f"took {phrases.duration(receipt.duration_s)}"
    yield "started", _join(phrases.moment(receipt.started_at), took)
    if receipt.usage:
        yield "tokens", phrases.tokens(receipt.usage)
    if receipt.cost:
        yield "cost", phrases.cost(receipt.cost)
    if (git := receipt.git) and (git.before or git.after):
        commits = dict.fromkeys(commit[:10] for commit in (git.before, git.after) if commit)
        yield "git", " -> ".join(commits)
    if (guards := receipt.guards) and guards.enabled:
        denials = (f"{name} denied {times}" for name, times in guards.denials.items())
        live = {True: "live", False: "NOT live", None: "not seen to fire"}[guards.live]
        yield "guards", _join(live, phrases.count(guards.tool_calls, "tool call"), *denials)
    for note in receipt.notes:
        yield "note", note
    yield "receipt", receipt.id


def field(label: str, value: str) -> str:
    """A labelled value, wrapped under itself. Long words stay whole, so they can be copied."""
    head = f"  {label:<8} "
    wrapped = textwrap.fill(
        one_line(value),
        WIDTH,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return inert(wrapped or head.rstrip())  # wrapping may have put `::` first on a line


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, fold: int) -> str:
    """Aligned columns. Nothing is cut: a `fold` cell too wide for the page gets its own line."""
    cells = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else " "
    room = WIDTH - (sum(widths) - widths[fold]) - len(gap) * (len(widths) - 1)
    widths[fold] = max(min(widths[fold], room), len(header[fold]))
    lines = []
    for row in cells:
        if len(row[fold]) > widths[fold]:
            start = gap.join(map(str.ljust, row[:fold], widths)) + gap * bool(fold)
            fits = len(start + row[fold]) <= WIDTH
            lines += [start + row[fold]] if fits else [start.rstrip(), row[fold].rjust(WIDTH)]
            row[: fold + 1] = [""] * (fold + 1)
        lines.append(gap.join(map(str.ljust, row, widths)).rstrip())
    return inert("\n".join(lines))


def _phase(phase: PhaseRecord) -> str:
    merged = f"merged as {phase.merge_commit[:10]}" if phase.merge_commit else "unmerged"
    return _join(
        phase.phase,
        phase.plan and f"plan {phase.plan}",
        f"run {short_id(phase.run_id)}",
        phase.gate and f"gate {phase.gate}",
        phase.plan and merged,
        phase.verdict and f"verdict {phase.verdict}",
    )


def _join(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))

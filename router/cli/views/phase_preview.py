"""A phase's preview, as text and as a Mermaid graph."""

import re
from collections.abc import Iterator
from itertools import pairwise

from receipts.redaction.terminal import one_line
from receipts.reports.phrases import count, listed
from router.cli.common import printable
from router.engine.report import Report
from router.engine.task import COMPLETE, Status, TaskState


def text(report: Report) -> str:
    return printable("\n".join(_lines(report)))


def mermaid(report: Report) -> str:
    nodes = {state.id: f"p{number}" for number, state in enumerate(report.plans, 1)}
    critical = set(pairwise(report.critical_path))
    lines = ["flowchart LR"]
    for state in report.plans:
        label = "<br>".join(
            _escaped(part) for part in (state.id, state.model or state.lane, state.status) if part
        )
        lines.append(f'  {nodes[state.id]}["{label}"]')
    for state in report.plans:
        for other, why in state.waits_for.items():
            arrow = "-->" if why.startswith("depends_on") else "-.->"
            arrow = "==>" if (other, state.id) in critical else arrow
            lines.append(f"  {nodes[other]} {arrow} {nodes[state.id]}")
    return "\n".join(lines)


def _lines(report: Report) -> Iterator[str]:
    plans = report.plans
    left = sum(state.status not in COMPLETE for state in plans)
    yield (
        f"Phase {report.name} ({report.title}): {count(len(plans), 'plan')}, "
        f"{left} to do, up to {report.jobs} at once"
    )
    if report.target_branch:
        yield f"  branch: {report.target_branch}"
    for name, found in report.commands.items():
        yield f"  {one_line(f'{name}: {found.command}')}{' (detected)' if found.detected else ''}"
    if not any(found.step == "test" for found in report.commands.values()):
        yield "  no test command was found, so plans are untested until one adds tests"
    if report.provided:
        yield f"  provided, never committed: {one_line(listed(report.provided, 50))}"
    done = {state.id for state in plans if state.status == Status.DONE}
    for state in report.tasks:
        yield ""
        yield from _task_lines(state, done)
    if report.critical_path:
        yield f"\nCritical path: {' -> '.join(report.critical_path)}"


def _task_lines(state: TaskState, done: set[str]) -> Iterator[str]:
    facts = [state.status, state.task.wave and f"wave {state.task.wave}", state.lane]
    facts += [state.lane and (state.model or "(unpinned)"), "in place" if state.in_place else ""]
    yield f"{one_line(state.id)}  {', '.join(filter(None, facts))}"
    if state.status in COMPLETE:
        return
    reasons: dict[str, list[str]] = {}
    for other, why in state.waits_for.items():
        reasons.setdefault(why, []).append(f"{other} (done)" if other in done else other)
    for why, others in reasons.items():
        yield f"  waits for {', '.join(others)}: {one_line(why)}"
    if state.failure and (state.failure.fix or state.status != Status.BLOCKED):
        yield f"  {state.failure.message}"
        yield from filter(None, [state.failure.fix and f"  fix: {state.failure.fix}"])
    for check in state.task.checks:
        label = f"check skipped ({check.skipped})" if check.skipped else "check"
        yield f"  {label}: {one_line(check.command)}"
    if state.command:
        yield f"  $ {state.command}"


def _escaped(label: str) -> str:
    return re.sub(r"[^\w ./:-]|::", lambda match: "".join(f"#{ord(c)};" for c in match[0]), label)

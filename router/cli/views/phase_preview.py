"""A phase's preview, as text and as a Mermaid graph."""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from receipts.redaction.terminal import one_line
from receipts.reports.phrases import count
from router.cli.common import printable
from router.engine.state import COMPLETE, Job, Report, Status


def text(report: Report) -> str:
    return printable("\n".join(_lines(report)))


def mermaid(report: Report) -> str:
    nodes = {job.id: f"p{number}" for number, job in enumerate(report.plans, 1)}
    critical = set(pairwise(report.critical_path))
    lines = ["flowchart LR"]
    for job in report.plans:
        label = "<br>".join(
            _escaped(part) for part in (job.id, job.model or job.lane, job.status) if part
        )
        lines.append(f'  {nodes[job.id]}["{label}"]')
    for job in report.plans:
        for other, why in job.waits.items():
            arrow = "-->" if why.startswith("depends_on") else "-.->"
            arrow = "==>" if (other, job.id) in critical else arrow
            lines.append(f"  {nodes[other]} {arrow} {nodes[job.id]}")
    return "\n".join(lines)


def _lines(report: Report) -> Iterator[str]:
    plans, phase = report.plans, report.phase
    left = sum(job.status not in COMPLETE for job in plans)
    yield (
        f"Phase {phase.number} ({phase.slug}): {count(len(plans), 'plan')}, "
        f"{left} to do, up to {report.jobs} at once"
    )
    if report.target_branch:
        yield f"  branch: {report.target_branch}"
    for name, step in report.steps.items():
        yield f"  {name}: {one_line(step.command)}{' (detected)' if step.detected else ''}"
    if not report.steps.keys() - {"setup"}:
        yield "  no build or test command was found, so plans will be untested"
    done = {job.id for job in plans if job.status == Status.DONE}
    for job in report.everything:
        yield ""
        yield from _job(job, done)
    if report.critical_path:
        yield f"\nCritical path: {' -> '.join(report.critical_path)}"


def _job(job: Job, done: set[str]) -> Iterator[str]:
    facts = [job.status, job.wave and f"wave {job.wave}", job.lane]
    facts += [job.lane and (job.model or "(unpinned)"), "in place" if job.in_place else ""]
    yield f"{one_line(job.id)}  {', '.join(filter(None, facts))}"
    if job.status in COMPLETE:
        return
    reasons: dict[str, list[str]] = {}
    for other, why in job.waits.items():
        reasons.setdefault(why, []).append(f"{other} (done)" if other in done else other)
    for why, others in reasons.items():
        yield f"  waits for {', '.join(others)}: {one_line(why)}"
    if job.failure and (job.failure.fix or job.status != Status.BLOCKED):
        yield f"  {job.failure.message}"
        yield from filter(None, [job.failure.fix and f"  fix: {job.failure.fix}"])
    # The receipt's argv has a hash for the prompt, which would fill the screen.
    route = job.receipt and job.receipt.route
    if command := shlex.join(route.argv) if route else job.command:
        yield f"  $ {command}"


def _escaped(label: str) -> str:
    return re.sub(r"[^\w ./:-]|::", lambda match: "".join(f"#{ord(c)};" for c in match[0]), label)

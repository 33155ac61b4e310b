"""Bring STATE.md, ROADMAP.md and REQUIREMENTS.md up to date, as GSD writes them.

Each function maps text to text, changes only lines that it recognises, and can be repeated.
"""

import re
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path

from attrs import frozen

from router.engine.report import Report
from router.engine.source import ProgressUpdate
from router.engine.task import Status
from router.gsd.order import PlanNames
from router.gsd.phases import NUMBER, Phase, natural, phases_in, plain
from router.gsd.plans import summaries_in

_REST = r"[^\r\n]*"
_PHASE = rf"Phase (?:[a-z]+-)?({NUMBER})(?![\w.]\w)"


@frozen(kw_only=True)
class Progress:
    """How far a phase has got."""

    phase: Phase
    plans: list[str]
    done: set[str]
    verified: bool
    has_gaps: bool = False
    today: str
    plans_done_overall: int

    @property
    def count(self) -> str:
        return f"{len(self.done)}/{len(self.plans)}"

    def is_ours(self, number: str) -> bool:
        return plain(number) == plain(self.phase.number)


def progress_update(project: Path, phase: Phase, report: Report) -> ProgressUpdate:
    done = {plan.id for plan in report.plans if plan.status == Status.DONE}
    others = (other for other in phases_in(phase.directory.parent) if other != phase)
    progress = Progress(
        phase=phase,
        plans=[plan.id for plan in report.plans if plan.status != Status.SUPERSEDED],
        done=done,
        verified=report.verdict == "passed",
        has_gaps=report.verdict == "gaps_found",
        today=date.today().isoformat(),
        plans_done_overall=len(done) + sum(len(summaries_in(one.directory)) for one in others),
    )

    def rewrite(files: Mapping[str, bytes]) -> dict[str, bytes]:
        # Line ends, a BOM and bytes that are not UTF-8 all stay as they are.
        old = {Path(p).name: data.decode(errors="surrogateescape") for p, data in files.items()}
        new = updated(old, progress)
        return {path: new[Path(path).name].encode(errors="surrogateescape") for path in files}

    planning = phase.planning.relative_to(project)
    return ProgressUpdate(
        paths=[str(planning / name) for name in ("STATE.md", "ROADMAP.md", "REQUIREMENTS.md")],
        message=f"docs(phase-{phase.number}): update tracking",
        rewrite=rewrite,
    )


def updated(texts: dict[str, str], progress: Progress) -> dict[str, str]:
    """The new text of each of the three files that `texts` holds, by name."""
    new = dict(texts)
    roadmap = _new_roadmap(texts.get("ROADMAP.md", ""), progress)
    new["ROADMAP.md"] = roadmap
    new["STATE.md"] = _new_state(texts.get("STATE.md", ""), progress, roadmap)
    if progress.verified:
        new["REQUIREMENTS.md"] = _new_requirements(
            texts.get("REQUIREMENTS.md", ""), progress, roadmap
        )
    return {name: new[name] for name in texts}


def _new_roadmap(text: str, progress: Progress) -> str:
    names = PlanNames(progress.phase, progress.plans)

    def tick_plan(match: re.Match[str]) -> str:
        found = names.find(match[2])
        return f"{match[1]}[x]" if len(found) == 1 and found[0] in progress.done else match[0]

    def tick_phase(match: re.Match[str]) -> str:
        if not (progress.verified and progress.is_ours(match[3])):
            return match[0]
        return f"{match[1]}[x]{match[2]} (completed {progress.today})"

    def untick_phase(match: re.Match[str]) -> str:
        return f"{match[1]}[ ]{match[2]}" if progress.is_ours(match[3]) else match[0]

    def section(body: str) -> str:
        counted = r"(\*\*Plans(?:\*\*:|:\*\*) *)(?:TBD|(?:\d+/)?\d+ plans?(?: executed)?)(?= *\r?$)"
        body = re.sub(counted, rf"\g<1>{progress.count} plans executed", body, flags=re.M)
        return re.sub(
            r"(?m)^([ \t]*[-*] )\[ \](?= [*`\[]*([\w.]+-[\w.-]+|PLAN\.md))", tick_plan, body
        )

    start, end = _section(text, progress)
    text = text[:start] + section(text[start:end]) + text[end:]
    text = re.sub(rf"(?im)^([ \t]*[-*] )\[ \]( \**{_PHASE}{_REST})", tick_phase, text)
    if progress.has_gaps:
        ticked = (
            rf"(?im)^([ \t]*[-*] )\[x\]( \**{_PHASE}{_REST}?)(?: \(completed [\d-]+\))?(?=\r?$)"
        )
        text = re.sub(ticked, untick_phase, text)
    return _tables(text, lambda row: _progress_row(row, progress))


def _new_state(text: str, progress: Progress, roadmap: str) -> str:
    number, name = progress.phase.number, progress.phase.slug
    if _has_moved_on(text, progress):
        return text
    boxes = re.findall(rf"(?im)^[ \t]*[-*] \[([ x])\] \**{_PHASE}:? *([^*\r\n]*)", roadmap)
    ticked = sum(box != " " for box, _, _ in boxes)
    if progress.verified:
        # As in GSD, the lowest comes next, even if it is an earlier phase.
        outstanding = [(other, title.strip()) for box, other, title in boxes if box == " "]
        activity = f"Phase {number} complete"
        status, said, plan = "completed", "Phase complete", progress.count.replace("/", " of ")
        phase = f"{number} ({name}) \u2014 COMPLETE"
        if outstanding:
            number, name = outstanding[0]
            status, said, plan = "planning", "Ready to plan", "Not started"
            phase = f"{number} \u2014 {name}"
    else:
        activity = f"Phase {number}: {progress.count} plans executed"
        status, said = "executing", f"Executing Phase {number}"
        if len(progress.done) == len(progress.plans):
            status, said = "verifying", "Phase complete \u2014 ready for verification"
        plan = f"{min(len(progress.done) + 1, len(progress.plans))} of {len(progress.plans)}"
        phase = f"{number} ({name}) \u2014 EXECUTING"
    if re.search(rf"(?im)^\W*last.activity.*{re.escape(activity)}\b", text):
        return text
    fields = {
        "Current focus": f"Phase {number} \u2014 {name}",
        "Phase": phase,
        "Current Phase": number,
        "Plan": plan,
        "Status": said,
        "Last activity": f"{progress.today} \u2014 {activity}",
    }
    keys: dict[str, object] = {
        "status": status,
        "current_phase": number,
        "current_phase_name": '"{}"'.format(re.sub(r'["\\]', "", name)),
        "last_activity": progress.today,
        "last_activity_desc": f'"{activity}"',
        "completed_plans": progress.plans_done_overall,
    }
    if boxes and progress.verified:
        percent = 100 * ticked // len(boxes)
        keys |= {"completed_phases": ticked, "percent": percent}
        bar = ("\u2588" * (percent // 10)).ljust(10, "\u2591")
        text = re.sub(r"\[[\u2588\u2591]+\] *\d+%", f"[{bar}] {percent}%", text, count=1)
    front = re.match(r"(?s)\ufeff?---\r?\n.*?\n---", text)
    head, body = (front[0], text[front.end() :]) if front else ("", text)
    for key, value in keys.items():
        head = _set(head, rf"^ *{key}: +(?![|>])", str(value))
    # Later sections, such as a log of sessions, reuse these labels.
    position = re.search(r"(?im)^#+ Current Position[^#]*", body)
    cut = position.end() if position else len(body)
    top = body[:cut]
    for label, value in fields.items():
        top = _set(top, rf"(?i)^(?:- )?\**{label}\**:\** +", value)
    return head + top + body[cut:]


def _new_requirements(text: str, progress: Progress, roadmap: str) -> str:
    start, end = _section(roadmap, progress)
    line = re.search(rf"\*\*Requirements\W+({_REST})", roadmap[start:end])
    ids = set(re.findall(r"[A-Z][A-Z0-9]*(?:-[A-Z0-9]+)+", line[1])) if line else set()

    def tick(match: re.Match[str]) -> str:
        return f"{match[1]}[x]" if match[2] in ids else match[0]

    def complete(row: dict[str, str]) -> dict[str, str]:
        pending = row.get("status", "").lower() in ("pending", "in progress")
        return {"status": "Complete"} if pending and row.get("requirement") in ids else {}

    return _tables(re.sub(r"(?m)^([ \t]*[-*] )\[ \](?= \**([\w-]+))", tick, text), complete)


def _has_moved_on(state_text: str, progress: Progress) -> bool:
    """Whether STATE.md is at a later phase. Running an old phase must not turn it back."""
    current = re.search(rf"(?im)^(?:- )?\**(?:Current )?Phase\**:\** +({NUMBER})", state_text)
    return bool(current and natural(current[1]) > natural(progress.phase.number))


def _section(roadmap: str, progress: Progress) -> tuple[int, int]:
    """Where the phase's own section of the roadmap starts and ends."""
    for heading in re.finditer(rf"(?im)^(#+) {_PHASE}", roadmap):
        if progress.is_ours(heading[2]):
            after = re.compile(rf"(?m)^#{{1,{len(heading[1])}}} ").search(roadmap, heading.end())
            return heading.end(), after.start() if after else len(roadmap)
    return 0, 0


def _progress_row(row: dict[str, str], progress: Progress) -> dict[str, str]:
    number = re.match(rf"(?i)\**(?:Phase )?({NUMBER})", row.get("phase", ""))
    counted = next((name for name in ("plans complete", "plans") if name in row), None)
    if not (number and counted and "status" in row and progress.is_ours(number[1])):
        return {}
    if row["status"].lower().startswith("complete"):
        if progress.has_gaps:
            return {counted: progress.count, "status": "In Progress", "completed": "-"}
        return {counted: progress.count}
    if progress.verified:
        return {counted: progress.count, "status": "Complete", "completed": progress.today}
    return {counted: progress.count, "status": "In Progress"}


def _tables(text: str, change: Callable[[dict[str, str]], dict[str, str]]) -> str:
    """Edit Markdown tables. `change` gets each row by lower-case column, and returns new cells."""
    lines = text.split("\n")
    header: list[str] = []
    for at, line in enumerate(lines):
        cells = line.split("|")
        if not line.lstrip().startswith("|"):
            header = []
        elif not header:
            header = [cell.strip().lower() for cell in cells]
        elif len(cells) == len(header):
            row = {name: cell.strip() for name, cell in zip(header, cells, strict=True)}
            for name, value in change(row).items():
                if row.get(name, value) != value:
                    cells[header.index(name)] = f" {value} "
            lines[at] = "|".join(cells)
    return "\n".join(lines)


def _set(text: str, label: str, value: str) -> str:
    """Replace the rest of the first line that matches the pattern `label`."""

    def put(match: re.Match[str]) -> str:
        return match[0].removesuffix(match["old"]) + value

    return re.sub(label + rf"(?P<old>{_REST})", put, text, count=1, flags=re.M)

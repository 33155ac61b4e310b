"""Bring STATE.md, ROADMAP.md and REQUIREMENTS.md up to date, as GSD writes them.

Each function maps text to text, changes only lines that it recognises, and can be repeated.
"""

import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from router.engine.report import Report
from router.engine.source import ProgressUpdate
from router.engine.task import Status
from router.gsd.markdown import rows, with_cells, with_tick
from router.gsd.order import PlanNames
from router.gsd.phases import Phase, phases_in, plain
from router.gsd.plans import names_in, status_of, stems, summaries_in
from router.gsd.roadmap import Entry, Roadmap
from router.gsd.state import Progress, Tally, new_state
from router.system.files import small_text

_BOX = re.compile(r"[ \t]*[-*+] +\[[ xX]\] +[*`\[]*([\w.-]+)")
_PLAN_COUNT = re.compile(
    r"(?i)(\*\*Plans(?:\*\*:|:\*\*) *)"
    r"(?:TBD|(?:\d+/)?\d+ plans?(?: executed| completed?)?)(?= *\r?$)"
)
_REQUIREMENT = re.compile(r"\b[A-Z][A-Z0-9]*(?:-[A-Z0-9]+)+")


def progress_update(project: Path, phase: Phase, report: Report) -> ProgressUpdate:
    progress = Progress(
        phase=phase,
        plans=[plan.id for plan in report.plans if plan.status != Status.SUPERSEDED],
        done={plan.id for plan in report.plans if plan.status == Status.DONE},
        verdict=report.verdict,
        today=date.today().isoformat(),
        others=tallies(phase.directory.parent),
    )

    def rewrite(files: Mapping[str, bytes]) -> dict[str, bytes]:
        # Line ends, a BOM and bytes that are not UTF-8 all stay as they are.
        old = {Path(p).name: data.decode(errors="surrogateescape") for p, data in files.items()}
        # The other two depend on the roadmap, which a clone lacks if it was never committed.
        new = updated({"ROADMAP.md": small_text(phase.planning / "ROADMAP.md")} | old, progress)
        return {path: new[Path(path).name].encode(errors="surrogateescape") for path in files}

    planning = phase.planning.relative_to(project)
    return ProgressUpdate(
        paths=[str(planning / name) for name in ("STATE.md", "ROADMAP.md", "REQUIREMENTS.md")],
        message=f"docs(phase-{phase.number}): update tracking",
        rewrite=rewrite,
    )


def tallies(folder: Path) -> dict[str, Tally]:
    """What each phase's folder holds, by plain number, counted as GSD counts it."""
    found = {}
    for phase in reversed(phases_in(folder)):  # of two with one number, GSD reads the first
        directory = phase.directory
        names, summaries = names_in(directory), summaries_in(directory)
        plans = [
            plan
            for plan, name in stems(names, "PLAN").items()
            if status_of(directory / name) != "superseded"
        ]
        done = [one for one in plans if one in summaries and status_of(summaries[one]) != "blocked"]
        reports = (directory / name for name in names if name.endswith("VERIFICATION.md"))
        passed = done == plans and any(status_of(report) == "passed" for report in reports)
        found[plain(phase.number)] = Tally(len(plans), len(done), passed)
    return found


def updated(texts: Mapping[str, str], progress: Progress) -> dict[str, str]:
    """The new text of each of the three files that `texts` holds, by name."""
    roadmap = Roadmap(texts.get("ROADMAP.md", ""))
    new = {"STATE.md": new_state(texts.get("STATE.md", ""), progress, roadmap)}
    if entry := roadmap.phases.get(progress.key):
        new["ROADMAP.md"] = _new_roadmap(roadmap, entry, progress)
        ids = _requirements_of([roadmap.lines[at] for at in roadmap.section(entry)])
        new["REQUIREMENTS.md"] = _new_requirements(texts.get("REQUIREMENTS.md", ""), ids, progress)
    return {name: new.get(name, text) for name, text in texts.items()}


def _new_roadmap(roadmap: Roadmap, entry: Entry, progress: Progress) -> str:
    lines, names = list(roadmap.lines), PlanNames(progress.phase, progress.plans)
    complete = progress.is_complete(entry)
    count = f"{progress.count} plans {'complete' if complete else 'executed'}"
    for at in roadmap.section(entry):
        lines[at] = _PLAN_COUNT.sub(rf"\g<1>{count}", lines[at])
        if (box := _BOX.match(lines[at])) and ("-" in box[1] or box[1] == "PLAN.md"):
            found = names.find(box[1])
            if len(found) == 1 and found[0] in progress.done:
                lines[at] = with_tick(lines[at], True)
    table = dict(rows(lines))
    for mention in entry.mentions:
        at, line = mention.line, lines[mention.line]
        # Only a verdict ticks, even where another line already calls the phase complete.
        stays = mention.complete == complete or (complete and progress.verdict != "passed")
        if mention.kind == "box" and not stays:
            text = re.sub(r" \(completed [\d-]+\)", "", with_tick(line, complete).rstrip("\r"))
            note = f" (completed {progress.today})" if complete else ""
            lines[at] = text + note + ("\r" if line.endswith("\r") else "")
        elif mention.kind == "row":
            cells = {"plans complete": progress.count, "plans": progress.count}
            if not complete:
                cells |= {"status": "In Progress"} | ({} if stays else {"completed": "-"})
            elif not stays:
                cells |= {"status": "Complete", "completed": progress.today}
            lines[at] = with_cells(line, table[at], cells)
    return "\n".join(lines)


def _requirements_of(section: list[str]) -> set[str]:
    """The ids on a phase's `**Requirements**` line, or at the start of each item below it."""
    found = re.search(
        r"(?im)^[-* ]{0,4}\*\*Requirements:?\*\*(.*)((?:\n[ \t]*[-*] .*)*)", "\n".join(section)
    )
    if not found:
        return set()
    items = (_REQUIREMENT.match(item.lstrip("-*` \t")) for item in found[2].split("\n"))
    return set(_REQUIREMENT.findall(found[1]) or (item[0] for item in items if item))


def _new_requirements(text: str, ids: set[str], progress: Progress) -> str:
    """A pass ticks the phase's requirements. Gaps take back the ticks of its executors."""
    if progress.verdict not in ("passed", "gaps_found"):
        return text
    passed, lines, postponed = progress.verdict == "passed", text.split("\n"), set()
    for at, row in rows(lines):
        name, status = next(iter(row.values()), "").strip("*`"), row.get("status", "").lower()
        if name not in ids:
            continue
        if status in (("pending", "in progress", "gaps found") if passed else ("complete",)):
            lines[at] = with_cells(
                lines[at], row, {"status": "Complete" if passed else "Gaps Found"}
            )
        elif status.startswith(("deferred", "blocked", "out of scope")):
            postponed.add(name)
    for at, line in enumerate(lines):
        if (box := _BOX.match(line)) and box[1].rstrip(".") in ids - postponed:
            lines[at] = with_tick(line, passed)
    return "\n".join(lines)

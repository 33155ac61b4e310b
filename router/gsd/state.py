"""Write where a project stands into STATE.md: its position, and its milestone's counts."""

import json
import re
from collections.abc import Mapping

from attrs import Factory, frozen

from router.gsd.phases import NUMBER, Phase, natural, plain
from router.gsd.roadmap import Entry, Roadmap, is_backlog, milestone_in

_FRONT = re.compile(r"(?s)\ufeff?---[ \t]*\r?\n.*?\n---")
_BAR = re.compile(r"(?:\[([\u2588\u2591]+|[#=. -]+)\] *)?(?<![\d.])\d+%")


@frozen
class Tally:
    """How many plans a phase has, how many are done, and whether the phase is."""

    plans: int = 0
    done: int = 0
    complete: bool = False


@frozen(kw_only=True)
class Progress:
    """How far a phase has got."""

    phase: Phase
    plans: list[str]
    done: set[str]
    verdict: str | None = None
    today: str
    others: Mapping[str, Tally] = Factory(dict)
    """What the folders of the other phases hold, by plain number."""

    @property
    def key(self) -> str:
        return plain(self.phase.number)

    @property
    def count(self) -> str:
        return f"{len(self.done)}/{len(self.plans)}"

    @property
    def is_executed(self) -> bool:
        return len(self.done) == len(self.plans)

    def is_complete(self, entry: Entry | None) -> bool:
        """The verdict decides. Without one, a tick in the roadmap stands if every plan is done."""
        if self.verdict:
            return self.verdict == "passed"
        return self.is_executed and bool(entry and entry.complete)


@frozen(kw_only=True)
class _Position:
    number: str
    name: str
    phase: str
    plan: str
    status: str
    """For the front matter. GSD must read the same from `said`, or it writes this over."""
    said: str
    activity: str


def new_state(text: str, progress: Progress, roadmap: Roadmap) -> str:
    """`roadmap` is as it was before the run."""
    ours = roadmap.phases.get(progress.key)
    if ours and ours.milestone in roadmap.shipped:
        return text
    named = milestone_in(_key(text, "milestone"))
    phases = roadmap.counted(named) if named not in roadmap.shipped else {}
    if not phases and ours:  # STATE.md often names no milestone, or an old one
        phases = roadmap.counted(ours.milestone)
    counts = {number: _tally(number, entry, progress) for number, entry in phases.items()}
    if counts:
        # With no box, row or report for an earlier phase, only STATE.md knows that it is done.
        earlier = (key for key in phases if natural(key) < natural(progress.key))
        is_partial = any(
            phases[key].complete is None and not counts[key].complete for key in earlier
        )
        text = _with_counts(text, list(counts.values()), is_partial)
    complete = progress.is_complete(ours)
    if _has_moved_on(text, progress) or (complete and not progress.verdict):
        return text
    position = _after(progress, phases, counts) if complete else _within(progress)
    return _with_position(text, position, progress.today)


def _tally(number: str, entry: Entry, progress: Progress) -> Tally:
    if number == progress.key:
        return Tally(len(progress.plans), len(progress.done), progress.is_complete(entry))
    found = progress.others.get(number, Tally())
    return Tally(found.plans, found.done, found.complete or bool(entry.complete))


def _has_moved_on(text: str, progress: Progress) -> bool:
    """Whether STATE.md is at a later phase. Running an old phase must not turn it back."""
    said = _field(text, "Current Phase") or _field(text, "Phase") or _key(text, "current_phase")
    current = re.match(rf"(?i)\W*(?:Phase )?(?:[a-z]+-)?({NUMBER})", said)
    if not current or is_backlog(current[1]) or natural(current[1]) <= natural(progress.key):
        return False
    # If all that moved it was this phase's own pass, a verdict that replaces the pass undoes that.
    was_the_pass = f"phase {progress.key} complete" in plain(_field(text, "Last activity"))
    return not (was_the_pass and progress.verdict not in (None, "passed"))


def _within(progress: Progress) -> _Position:
    """The position in a phase that is not complete."""
    number, name, total = progress.phase.number, progress.phase.slug, len(progress.plans)
    activity = f"Phase {number}: {progress.count} plans executed"
    # A mark is one word in capitals, or GSD takes it for the phase's name.
    if not progress.is_executed:
        mark, status, said = "EXECUTING", "executing", f"Executing Phase {number}"
    elif progress.verdict == "gaps_found":
        mark, status, said = "GAPS_FOUND", "executing", "In progress"
        activity = f"Phase {number}: the verifier found gaps"
    elif progress.verdict:
        mark, status, said = "HUMAN_NEEDED", "verifying", f"Verifying Phase {number}"
        activity = f"Phase {number}: the verifier needs a person to check the work"
    else:
        mark, status, said = "EXECUTED", "verifying", "Phase complete \u2014 ready for verification"
    return _Position(
        number=number,
        name=name,
        phase=f"{number} ({name}) \u2014 {mark}",
        plan=f"{min(len(progress.done) + 1, total)} of {total}",
        status=status,
        said=said,
        activity=activity,
    )


def _after(
    progress: Progress, phases: Mapping[str, Entry], counts: Mapping[str, Tally]
) -> _Position:
    """The position once the phase has passed."""
    number, name = progress.phase.number, progress.phase.slug
    activity = f"Phase {number} complete"
    left = [key for key in phases if not counts[key].complete]
    for key in left:
        # As in GSD, an earlier phase comes next if the roadmap shows it as open.
        if (entry := phases[key]).complete is False or natural(key) > natural(number):
            return _Position(
                number=entry.number,
                name=entry.name,
                phase=f"{entry.number} \u2014 {entry.name}" if entry.name else entry.number,
                plan="Not started",
                status="planning",
                said="Ready to plan",
                activity=activity,
            )
    return _Position(
        number=number,
        name=name,
        phase=f"{number} ({name}) \u2014 COMPLETE",
        plan=progress.count.replace("/", " of "),
        status="completed",
        said="All phases complete" if phases and not left else "Phase complete",
        activity=activity,
    )


def _with_counts(text: str, phases: list[Tally], keep_higher: bool) -> str:
    complete = sum(phase.complete for phase in phases)
    plans, done = sum(phase.plans for phase in phases), sum(phase.done for phase in phases)
    if keep_higher:
        complete = _higher(complete, _key(text, " *completed_phases"), len(phases))
        done = _higher(done, _key(text, " *completed_plans"), plans)
    # GSD's measure: the lesser of the two shares, with halves rounded up.
    share = min(complete / len(phases), done / plans if plans and complete < len(phases) else 1)
    percent = int(100 * share + 0.5)

    def redraw(match: re.Match[str]) -> str:
        if not (old := match[1]):
            return f"{percent}%"
        full, empty = "\u2588\u2591" if old[0] in "\u2588\u2591" else "#-"
        return f"[{(full * ((percent * len(old) + 50) // 100)).ljust(len(old), empty)}] {percent}%"

    keys = {
        "total_phases": len(phases),
        "completed_phases": complete,
        "total_plans": plans,
        "completed_plans": done,
        "percent": percent,
    }
    for key, value in keys.items():
        text = _set_key(text, rf" *{key}", str(value))
    fields = {
        "Total Phases": str(len(phases)),
        "Completed Phases": str(complete),
        "Progress": _BAR.sub(redraw, _field(text, "Progress"), count=1),
    }
    for label, said in fields.items():
        text = _set_field(text, label, said)
    return text


def _higher(count: int, stored: str, total: int) -> int:
    is_possible = re.fullmatch(r"\d{1,6}", stored) and int(stored) <= total
    return max(count, int(stored)) if is_possible else count


def _with_position(text: str, position: _Position, today: str) -> str:
    keys = {
        "status": position.status,
        "current_phase": position.number,
        "current_phase_name": json.dumps(position.name, ensure_ascii=False),
        "current_plan": position.plan,
        "stopped_at": json.dumps(position.activity),
        "last_activity_desc": json.dumps(position.activity),
    }
    fields = {
        "Current focus": f"Phase {position.number} \u2014 {position.name}",
        "Phase": position.phase,
        "Current Phase": position.number,
        "Current Phase Name": position.name,
        "Plan": position.plan,
        "Current Plan": position.plan,
        "Status": position.said,
    }
    # Nothing is new, unless an earlier version has left the position in the backlog.
    is_recorded = plain(position.activity) in plain(_field(text, "Last activity"))
    if is_recorded and not _field(text, "Phase").startswith("999"):
        return text
    new = text
    for key, value in keys.items():
        new = _set_key(new, key, value)
    for label, value in fields.items():
        new = _set_field(new, label, value)
    new = re.sub(
        rf"{_label('Stopped at')}[^\r\n]*", lambda old: old[1] + position.activity, new, count=1
    )
    new = _set_field(new, "Last activity", f"{today} \u2014 {position.activity}")
    return _set_key(new, "last_activity", today) if new != text else text


def _key(text: str, key: str) -> str:
    return found[1] if (found := _find_key(text, key)) else ""


def _set_key(text: str, key: str, value: str) -> str:
    return _replace(text, _find_key(text, key), 1, value)


def _find_key(text: str, key: str) -> re.Match[str] | None:
    """A key of the front matter, unless its value goes on below the line."""
    end = front.end() if (front := _FRONT.match(text)) else 0
    found = re.compile(rf"(?m)^{key}: +([^\s|>][^\r\n]*)").search(text, 0, end)
    if not found or re.match(r"\r?\n +(?![\w-]+:)\S", text[found.end() : end]):
        return None
    return found


def _field(text: str, label: str) -> str:
    return found[2] if (found := _find_field(text, label)) else ""


def _set_field(text: str, label: str, value: str) -> str:
    return _replace(text, _find_field(text, label), 2, value)


def _find_field(text: str, label: str) -> re.Match[str] | None:
    """A line such as `**Status:** Ready`, in the current position or above it.

    Later sections, such as a log of sessions, reuse these labels.
    """
    start = front.end() if (front := _FRONT.match(text)) else 0
    line = re.compile(rf"{_label(label)}([^\r\n]*)")
    position = re.compile(r"(?im)^#+ Current Position.*(?:\n(?!#+ ).*)*").search(text, start)
    if not position:
        return line.search(text, start)
    return line.search(text, *position.span()) or line.search(text, start, position.start())


def _label(name: str) -> str:
    return rf"(?im)^(\ufeff?(?:- )?\*{{0,2}}{name}\*{{0,2}}:\*{{0,2}} +)"


def _replace(text: str, found: re.Match[str] | None, group: int, value: str) -> str:
    return text[: found.start(group)] + value + text[found.end(group) :] if found else text

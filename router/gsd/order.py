"""The order of a phase's plans: what each `depends_on` entry means, and what the waves imply."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from attrs import evolve, frozen

from receipts.records import Failure
from receipts.reports.phrases import listed
from router.engine.graph import dependency_order
from router.engine.task import Task
from router.errors import BadDataError, Exit, FailureKind
from router.gsd.phases import NUMBER, Phase, archived_phases, matching, natural, phases_in, plain
from router.gsd.plans import (
    Plan,
    names_in,
    objection,
    short_plan_id,
    status_of,
    stems,
    summaries_in,
)

Needs = dict[str, list[str]]
"""For each plan, the ids of the plans of its phase that it depends on."""


@frozen
class Order:
    tasks: list[Task]
    """By dependency, then wave, then id."""
    notices: list[str]
    blocked: dict[str, Failure]
    """The plans that depend on unfinished work in another phase."""


def order_plans(phase: Phase, plans: list[Plan], barrier: bool = False) -> Order:
    """Each plan's task, with its `depends_on`, `after` and `wave`."""
    by_id = {plan.id: plan for plan in plans}
    needs, unplaced, notices, blocked = _find_dependencies(phase, plans)
    labels = sorted({plan.wave for plan in plans if plan.wave}, key=natural)
    ranks = _ranks(by_id, needs, labels)
    by_rank = {name: needs[name] for name in sorted(needs, key=ranks.__getitem__)}
    tasks: dict[str, Task] = {}
    earlier: dict[int, list[str]] = {}
    for name in dependency_order(by_rank, "plan"):
        plan, rank = by_id[name], ranks[name]
        after: dict[str, str] = {}
        if not plan.superseded:
            explained = max((ranks[other] + 1 for other in needs[name]), default=0)
            if name in unplaced and not plan.wave:  # its dependency may be any earlier plan
                after = {other: "earlier plan" for at in sorted(earlier) for other in earlier[at]}
            elif barrier or rank > explained or name in unplaced:
                waves = (earlier[at] for at in sorted(earlier) if at < rank)
                after = {other: "earlier wave" for wave in waves for other in wave}
            earlier.setdefault(rank, []).append(name)
        # A superseded plan never runs, so what depends on it takes over its dependencies.
        for gone in sorted(other for other in needs[name] if by_id[other].superseded):
            if gone in blocked:
                blocked.setdefault(name, blocked[gone])
            for other in (*tasks[gone].depends_on, *tasks[gone].after):
                after.setdefault(other, f"depends_on, through {gone}")
        tasks[name] = evolve(
            plan.task,
            depends_on=tuple(other for other in needs[name] if not by_id[other].superseded),
            after=after,
            files=() if plan.superseded else plan.task.files,
            wave=_label(rank, labels),
        )
    return Order(list(tasks.values()), notices, blocked)


def _find_dependencies(
    phase: Phase, plans: list[Plan]
) -> tuple[Needs, set[str], list[str], dict[str, Failure]]:
    """The dependencies in the phase, the plans with an unclear one, notices, and blocked plans."""
    names, others = PlanNames(phase, (plan.id for plan in plans)), _OtherPhases(phase)
    needs: Needs = {plan.id: [] for plan in plans}
    unplaced, notices = set(), []
    blocked: dict[str, Failure] = {}
    for plan in plans:
        for entry in plan.depends_on:
            found = names.find(entry, plan.id)
            if len(found) == 1:
                needs[plan.id] += found
                continue
            if found:
                problem = f"could be {' or '.join(found)}"
            elif elsewhere := others.find(entry):
                if failure := _unfinished(plan, *elsewhere):
                    blocked.setdefault(plan.id, failure)
                continue
            else:
                problem = "names no plan"
            unplaced.add(plan.id)
            notices.append(
                f"{plan.front.where('depends_on')}: {entry!r} {problem}, "
                f"so {plan.id} waits for every earlier {'wave' if plan.wave else 'plan'}"
            )
    return needs, unplaced, notices, blocked


def _unfinished(plan: Plan, other: Phase, awaited: list[str]) -> Failure | None:
    """Why `plan` cannot start, if any of these plans of another phase is not done."""
    files, summaries = stems(names_in(other.directory), "PLAN"), summaries_in(other.directory)
    left = [
        f"{name} ({problem})"
        for name in awaited
        if (problem := _why_not_done(summaries.get(name)))
        and status_of(other.directory / files[name]) != "superseded"
    ]
    if awaited and not left:
        return None
    what = f"{listed(left)} of phase {other.number}" if left else f"phase {other.number} (no plans)"
    return Failure(
        kind=FailureKind.BLOCKED,
        message=f"waits for {what}",
        fix=f"finish phase {other.number} first, or remove the dependency",
        where=plan.front.where("depends_on"),
        exit_code=Exit.TRY_LATER,
    )


def _why_not_done(summary: Path | None) -> str | None:
    if summary is None:
        return "no summary yet"
    try:
        problem = objection(summary)
    except (BadDataError, OSError):
        return "its summary cannot be read"
    return problem and f"its summary reports {problem}"


def _ranks(plans: dict[str, Plan], needs: Needs, labels: list[str]) -> dict[str, int]:
    """Each plan's wave, counted from 0: the declared one, or else one past its dependencies."""
    declared = {label: rank for rank, label in enumerate(labels)}
    ranks: dict[str, int] = {}
    for name in dependency_order(needs, "plan", lambda name: plans[name].front.where("depends_on")):
        computed = max((ranks[other] + 1 for other in needs[name]), default=0)
        ranks[name] = declared.get(plans[name].wave or "", computed)
    return ranks


def _label(rank: int, labels: list[str]) -> str:
    if rank < len(labels):
        return labels[rank]
    last = labels[-1] if labels else "0"
    beyond = rank + 1 - len(labels)
    return str(int(last) + beyond) if last.isdigit() else f"{last}+{beyond}"


class PlanNames:
    """Finds the plans of one phase by any of the ways in which people spell them."""

    def __init__(self, phase: Phase, plan_ids: Iterable[str]) -> None:
        self.phase = phase
        self.by_stem: dict[str, list[str]] = {}
        self.by_short_id: dict[str, list[str]] = {}
        self.by_number: dict[str, list[str]] = {}
        for plan in plan_ids:
            self.by_stem.setdefault(plain(plan), []).append(plan)
            tail = plain(plan).removeprefix(f"{plain(phase.number)}-")
            numbers = {tail, tail.partition("-")[0]}
            if short := short_plan_id(plan):
                self.by_short_id.setdefault(short, []).append(plan)
                numbers.add(short.partition("-")[2])
            for number in numbers:
                self.by_number.setdefault(number, []).append(plan)

    def find(self, entry: str, asker: str | None = None) -> list[str]:
        """The plans that `entry` could mean. More than one is ambiguous."""
        folder, name = _split(entry)
        if folder and not matching([self.phase], folder):
            return []
        dotted = re.sub(rf"^{re.escape(plain(self.phase.number))}\.(?=\d+$)", "", name)
        return (
            self.by_stem.get(name)
            or self.by_short_id.get(short_plan_id(name) or "")
            # `01` in plan 02-01 means phase 1, not the plan itself.
            or [plan for plan in self.by_number.get(dotted, ()) if plan != asker]
        )


class _OtherPhases:
    """Looks up a dependency in the other phases, current and archived."""

    def __init__(self, phase: Phase) -> None:
        self.phase = phase

    @cached_property
    def _phases(self) -> tuple[list[Phase], list[Phase]]:
        folder = self.phase.directory.parent
        current = [phase for phase in phases_in(folder) if phase != self.phase]
        return current, archived_phases(folder.parent)

    def find(self, entry: str) -> tuple[Phase, list[str]] | None:
        """The phase, and those of its plans that `entry` means. None if it names neither."""
        folder, name = _split(entry)
        number = re.match(rf"({NUMBER})-", name)
        for phases in self._phases:
            if not folder and len(whole := matching(phases, name)) == 1:
                return whole[0], list(stems(names_in(whole[0].directory), "PLAN"))
            for phase in matching(phases, folder or (number[1] if number else "")):
                found = PlanNames(phase, stems(names_in(phase.directory), "PLAN")).find(name)
                if len(found) == 1 and plain(phase.number) != plain(self.phase.number):
                    return phase, found
        return None


def _split(entry: str) -> tuple[str, str]:
    """The directory, if any, and the plan's name without file suffix or trailing note."""
    text = re.sub(r"^(plan|phase)[ -](?=\d)", _keep_phase, plain(entry).strip("`@\u201c\u201d"))
    words = text.split()
    # `03-01 (the schema)` is one name and a note; `03-01 03-02` is not.
    path = words[0] if len(words) > 1 and words[1][0] in "(-\u2013\u2014" else text
    folder, _, name = path.replace("\\", "/").rstrip("/").rpartition("/")
    return folder.removeprefix("."), re.sub(r"(-plan|-summary)?(\.md)?$", "", name, count=1)


def _keep_phase(match: re.Match[str]) -> str:
    return "phase-" if match[1] == "phase" else ""

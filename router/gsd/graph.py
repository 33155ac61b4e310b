"""The order of a phase's plans: who waits for whom, and why."""

import heapq
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

from attrs import frozen

from router.errors import FailureKind, PlanError
from router.gsd.phases import Phase, natural
from router.gsd.plans import Names, OtherPhases, Plan, covers

Waits = dict[str, str]
"""The ids that a plan waits for, each with the reason."""


@frozen
class Graph:
    plans: list[Plan]
    """Each comes after all that it waits for."""
    waits: dict[str, Waits]
    waves: dict[str, str]
    """Declared, or else one past the plan's dependencies."""
    notices: list[str]


def build_graph(phase: Phase, plans: list[Plan], barrier: bool = False) -> Graph:
    needs, unplaced, notices = _place(phase, plans)
    labels = sorted({plan.wave for plan in plans if plan.wave}, key=natural)
    ranks = _ranks(plans, needs, labels)
    ordered = _order(plans, needs, ranks)
    waits: dict[str, Waits] = {}
    listed = _Listings()
    earlier: dict[int, list[str]] = {}
    for plan in ordered:
        own = waits[plan.id] = {}
        for other in needs[plan.id]:
            own[other] = "depends_on"
        if plan.superseded:
            continue
        for other, path in listed.sharing(plan):
            own.setdefault(other, f"also changes {path}")
        rank = ranks[plan.id]
        explained = max((ranks[other] + 1 for other in needs[plan.id]), default=0)
        if barrier or rank > explained or plan.id in unplaced:
            # With no wave to go by, a dependency that cannot be placed may be any earlier plan.
            unbounded = plan.id in unplaced and not plan.wave
            reason = "earlier plan" if unbounded else "earlier wave"
            for level in sorted(level for level in earlier if level < rank or unbounded):
                for other in earlier[level]:
                    own.setdefault(other, reason)
        listed.add(plan)
        earlier.setdefault(rank, []).append(plan.id)
    _bypass_superseded(ordered, waits)
    waves = {plan.id: _label(ranks[plan.id], labels) for plan in plans}
    return Graph(ordered, waits, waves, notices)


def remaining_work(graph: Graph, open_ids: set[str]) -> dict[str, int]:
    """For each open plan, the tasks on the longest chain that starts with it."""
    after = dict.fromkeys(open_ids, 0)
    work = {}
    for plan in reversed(graph.plans):
        if plan.id in open_ids:
            work[plan.id] = plan.tasks + after[plan.id]
            for other in graph.waits[plan.id].keys() & open_ids:
                after[other] = max(after[other], work[plan.id])
    return work


def critical_path(graph: Graph, work: Mapping[str, int]) -> list[str]:
    path: list[str] = []
    wanted = max(work.values(), default=0)
    for plan in graph.plans:
        if work.get(plan.id) == wanted and (not path or path[-1] in graph.waits[plan.id]):
            path.append(plan.id)
            wanted -= plan.tasks
    return path


def _place(phase: Phase, plans: list[Plan]) -> tuple[dict[str, list[str]], set[str], list[str]]:
    names, others = Names(phase, (plan.id for plan in plans)), OtherPhases(phase)
    needs: dict[str, list[str]] = {plan.id: [] for plan in plans}
    unplaced, notices = set(), []
    for plan in plans:
        for entry in plan.depends_on:
            found = names.find(entry, plan.id)
            if len(found) == 1:
                needs[plan.id] += found
                continue
            if found:
                problem = f"could be {' or '.join(found)}"
            elif finished := others.finished(entry):
                continue
            elif finished is None:
                problem = "names no plan"
            else:
                problem = "is in another phase, and has no summary yet"
            unplaced.add(plan.id)
            notices.append(
                f"{plan.front.where('depends_on')}: {entry!r} {problem}, "
                f"so {plan.id} waits for every earlier {'wave' if plan.wave else 'plan'}"
            )
    return needs, unplaced, notices


def _ranks(plans: list[Plan], needs: dict[str, list[str]], labels: list[str]) -> dict[str, int]:
    by_id = {plan.id: plan for plan in plans}
    declared = {label: rank for rank, label in enumerate(labels)}
    ranks: dict[str, int] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            computed = max((ranks[other] + 1 for other in needs[name]), default=0)
            ranks[name] = declared.get(by_id[name].wave or "", computed)
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise PlanError(
            FailureKind.DEPENDENCY_CYCLE,
            f"plans depend on each other in a cycle: {' -> '.join(cycle)}",
            fix="remove one of these dependencies",
            where=by_id[cycle[0]].front.where("depends_on"),
        ) from None
    return ranks


def _order(plans: list[Plan], needs: dict[str, list[str]], ranks: dict[str, int]) -> list[Plan]:
    """Dependency order, then wave, then id."""
    position = {plan.id: at for at, plan in enumerate(plans)}
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    ready: list[tuple[int, int]] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (ranks[name], position[name]))
        ordered.append(plans[heapq.heappop(ready)[1]])
        sorter.done(ordered[-1].id)
    return ordered


def _bypass_superseded(ordered: list[Plan], waits: dict[str, Waits]) -> None:
    superseded = {plan.id for plan in ordered if plan.superseded}
    for plan in ordered:
        own = waits[plan.id]
        for gone in sorted(own.keys() & superseded):
            del own[gone]
            for other in waits[gone]:
                own.setdefault(other, f"depends_on, through {gone}")


def _label(rank: int, labels: list[str]) -> str:
    if rank < len(labels):
        return labels[rank]
    last = labels[-1] if labels else "0"
    beyond = rank + 1 - len(labels)
    return str(int(last) + beyond) if last.isdigit() else f"{last}+{beyond}"


class _Listings:
    """The paths that earlier plans list, indexed so that a large phase is not quadratic."""

    def __init__(self) -> None:
        self.exact: dict[str, list[str]] = {}
        self.beneath: dict[str, list[str]] = {}
        self.globs: dict[str, list[str]] = {}

    def add(self, plan: Plan) -> None:
        for path in plan.files:
            (self.globs if "*" in path else self.exact).setdefault(path, []).append(plan.id)
            for folder in _folders(path):
                self.beneath.setdefault(folder, []).append(plan.id)

    def sharing(self, plan: Plan) -> Iterator[tuple[str, str]]:
        for path in plan.files:
            found = [self.exact.get(name, ()) for name in (path, *_folders(path))]
            found.append(self.beneath.get(path, ()))
            found += [ids for glob, ids in self.globs.items() if covers(glob, path)]
            if "*" in path:
                known = (*self.exact.items(), *self.globs.items())
                found += [ids for name, ids in known if covers(path, name)]
            yield from ((other, path) for ids in found for other in ids)


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]

"""The order of tasks: which waits for which, which can start, and which chain is longest."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

from attrs import evolve

from receipts.records import Failure, Source
from router.engine.task import (
    COMPLETE,
    QUEUED,
    RESERVED_IDS,
    STUCK,
    VERIFICATION,
    Status,
    Task,
    TaskKind,
    TaskState,
    covers,
)
from router.errors import BadDataError, Exit, FailureKind


def dependency_order(
    needs: Mapping[str, Iterable[str]],
    noun: str,
    where: Callable[[str], Source | None] = lambda _: None,
) -> list[str]:
    """Sort ids so that each follows those it needs, and otherwise keep their order.

    A cycle raises BadDataError, which calls them `noun` and points to `where(id)`.
    """
    ids = list(needs)
    position = {name: at for at, name in enumerate(ids)}
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise BadDataError(
            FailureKind.DEPENDENCY_CYCLE,
            f"{noun}s depend on each other in a cycle: {' -> '.join(cycle)}",
            fix="remove one of these dependencies",
            where=where(cycle[0]),
        ) from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, position[name])
        ordered.append(ids[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def ordered_with_waits(
    states: Sequence[TaskState], noun: str, submodules: Sequence[str] = ()
) -> list[TaskState]:
    """Put the tasks in order, and fill in `waits_for`. Raises BadDataError for an unsound graph.

    Tasks that share a file or a submodule take turns. The verifier waits for all that are selected.
    """
    _require_usable_ids([state.task for state in states], noun)
    by_id = {state.id: state for state in states}
    work = [s.id for s in states if s.selected and s.task.kind is TaskKind.WORK]
    after = {state.id: state.task.after for state in states}
    if VERIFICATION in after:
        after[VERIFICATION] = {**after[VERIFICATION], **dict.fromkeys(work, f"all {noun}s first")}
    needs = {state.id: (*state.task.depends_on, *after[state.id]) for state in states}
    claims, result = _FileClaims(), []
    for name in dependency_order(needs, noun):
        task = by_id[name].task
        task = evolve(task, files=(*task.files, *filter(task.reaches, submodules)))
        waits = dict.fromkeys(task.depends_on, "depends_on")
        for other, reason in (*claims.overlaps(task), *after[name].items()):
            waits.setdefault(other, reason)
        claims.add(task)
        result.append(evolve(by_id[name], waits_for=waits))
    return result


def with_readiness(states: Sequence[TaskState]) -> list[TaskState]:
    """Make each queued task ready, waiting or blocked. They must be in the order of their waits."""
    result: dict[str, TaskState] = {}
    for state in states:
        if state.status in QUEUED:
            over = (*COMPLETE, Status.HELD) if state.task.kind is TaskKind.WORK else COMPLETE
            awaited = [result[name] for name in state.waits_for if result[name].status not in over]
            status = Status.WAITING if awaited else Status.READY
            if cause := next((other for other in awaited if other.status in STUCK), None):
                state = state.stopped(Status.BLOCKED, _blocked_by(cause, state.waits_for[cause.id]))
            elif status != state.status:
                state = evolve(state, status=status)
        result[state.id] = state
    return list(result.values())


def remaining_work(states: Sequence[TaskState]) -> dict[str, int]:
    """For each of these tasks, the weight of the heaviest chain of them that starts with it."""
    after = {state.id: 0 for state in states}
    work = {}
    for state in reversed(states):
        work[state.id] = state.task.weight + after[state.id]
        for other in state.waits_for.keys() & after.keys():
            after[other] = max(after[other], work[state.id])
    return work


def critical_path(states: Sequence[TaskState]) -> tuple[str, ...]:
    """The heaviest chain among these tasks."""
    work = remaining_work(states)
    path: list[str] = []
    wanted = max(work.values(), default=0)
    for state in states:
        if work[state.id] == wanted and (not path or path[-1] in state.waits_for):
            path.append(state.id)
            wanted -= state.task.weight
    return tuple(path)


def _require_usable_ids(tasks: list[Task], noun: str) -> None:
    counts = Counter(task.id for task in tasks)
    for task in tasks:
        if counts[task.id] > 1:
            problem = "is defined twice"
        elif task.kind is TaskKind.VERIFY and task.id != VERIFICATION:
            problem = f"verifies the others, so its id must be {VERIFICATION}"
        elif task.kind is TaskKind.WORK and task.id in RESERVED_IDS:
            problem = "has a name that modelbind uses for its own branch"
        elif unknown := [name for name in (*task.depends_on, *task.after) if name not in counts]:
            problem = f"waits for {unknown[0]}, which does not exist"
        else:
            continue
        where = Source(file=task.file) if task.file else None
        raise BadDataError(FailureKind.BAD_PLAN, f"the {noun} {task.id} {problem}", where=where)


def _blocked_by(cause: TaskState, reason: str) -> Failure:
    state = {
        Status.FAILED: "failed",
        Status.SKIPPED: "is not done, and not part of this run",
        Status.NEEDS_PERSON: "needs a person",
    }.get(cause.status, f"is {cause.status}")
    fix = None if cause.selected else f"finish {cause.id} first"
    message = f"waits for {cause.id} ({reason}), which {state}"
    return Failure(kind=FailureKind.BLOCKED, message=message, fix=fix, exit_code=Exit.TRY_LATER)


class _FileClaims:
    """The paths that earlier tasks list, indexed so that a large graph takes linear time."""

    def __init__(self) -> None:
        self.exact: dict[str, list[str]] = {}
        self.beneath: dict[str, list[str]] = {}
        self.globs: dict[str, list[str]] = {}

    def add(self, task: Task) -> None:
        for path in task.files:
            (self.globs if "*" in path else self.exact).setdefault(path, []).append(task.id)
            for folder in _folders(path):
                self.beneath.setdefault(folder, []).append(task.id)

    def overlaps(self, task: Task) -> Iterator[tuple[str, str]]:
        """Each earlier task that lists one of this task's paths, with the reason to wait for it."""
        for path in task.files:
            found = [self.exact.get(name, ()) for name in (path, *_folders(path))]
            found.append(self.beneath.get(path, ()))
            found += [ids for glob, ids in self.globs.items() if covers(glob, path)]
            if "*" in path:
                known = (*self.exact.items(), *self.globs.items())
                found += [ids for name, ids in known if covers(path, name)]
            yield from ((other, f"also changes {path}") for ids in found for other in ids)


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]

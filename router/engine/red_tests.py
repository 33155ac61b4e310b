"""Hold back a task that adds failing tests, until the tasks that follow it turn them green."""

from collections.abc import Collection, Iterable, Sequence

from receipts.records import Failure
from router.engine.task import COMPLETE, Status, Task, TaskKind, TaskState
from router.engine.workspace.file_roles import is_test_file, supports_tests
from router.errors import FailureKind, TryLaterError


def may_be_red(states: Sequence[TaskState], task: Task, changed: Iterable[str]) -> bool:
    """Whether failing tests are what this task, or one that it builds on, set out to leave."""
    held = held_with(states, task.id)
    has_followers = bool(still_to_come(states, [task.id, *held]))
    if _only_adds_tests(changed):
        return has_followers or task.leaves_tests_red
    return has_followers and (bool(held) or task.leaves_tests_red)


def held_before(states: Sequence[TaskState], task_id: str) -> list[str]:
    """The held tasks that this one waits for. Their branches hold what they wait for in turn."""
    waits_for = next(state.waits_for for state in states if state.id == task_id)
    return [state.id for state in states if state.status == Status.HELD and state.id in waits_for]


def _only_adds_tests(changed: Iterable[str]) -> bool:
    paths = [path for path in changed if is_test_file(path) or not supports_tests(path)]
    return bool(paths) and all(map(is_test_file, paths))


def held_with(states: Sequence[TaskState], task_id: str) -> list[str]:
    """The held tasks that this one waits for, and those that in turn share work with them."""
    waits = {s.id: s.waits_for.keys() for s in states if s.status == Status.HELD or s.id == task_id}
    group = [task_id]
    for member in group:  # it grows
        linked = (name for name in waits if name in waits[member] or member in waits[name])
        group += [name for name in linked if name not in group]
    return group[1:]


def still_to_come(states: Sequence[TaskState], group: Sequence[str]) -> list[str]:
    """The unfinished tasks that wait for one of the group, and so may turn its tests green."""
    return [
        state.id
        for state in states
        if state.task.kind is TaskKind.WORK
        and state.id not in group
        and state.status not in (*COMPLETE, Status.HELD)
        and not state.waits_for.keys().isdisjoint(group)
    ]


def changed_by(states: Sequence[TaskState], task: Task, paths: Collection[str]) -> list[str]:
    """A remark on each held test that this task changed without listing it. It may be weaker."""
    held = held_with(states, task.id)
    return [
        f"it changed {path}, a test of {state.id} that it does not list"
        for state in states
        if state.id in held and state.receipt and state.receipt.phase
        for path in state.receipt.phase.files
        if path in paths and is_test_file(path) and not task.lists(path)
    ]


def never_green(awaited: Sequence[str], noun: str) -> Failure:
    """The failure of a task that is still held when nothing more can run."""
    return TryLaterError(
        FailureKind.RED_TESTS,
        "its tests are still red, so it is not merged",
        fix=f"it is delivered once {', '.join(awaited)} has turned them green"
        if awaited
        else f"add a {noun} that depends on it and turns them green",
    ).failure

"""unlisted-file: of the files that a CLI protects, an agent may change only its task's."""

from collections.abc import Sequence
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.arguments import split
from router.guards.tool_call import UNKNOWN, Action, ToolCall, fold_case, locate
from router.system.files import real
from router.system.git import checkout_root

_DEVICES = Path("/dev")


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    """A sandbox can open only a whole folder for a new file, so this keeps the rest of it shut."""
    for path in _changes(actions) if policy.opened else ():
        if any(map(path.is_relative_to, policy.opened)) and not _is_listed(path, policy):
            return f"{path} is protected, and your task does not list it. Do without, or say so."
    return None


def approves(actions: Sequence[Action], policy: GuardPolicy) -> bool:
    """Whether to approve a call. The CLI does not say which change it asks about, so all count."""
    if changes := _changes(actions):
        return all(_is_listed(path, policy) for path in changes)
    folders = [
        real(locate(name, action.cwd))
        for action in actions
        if action.program == "mkdir"
        for name in split(action.argv[1:], "-m --mode").operands
    ]
    return bool(folders) and all(
        _is_in_work_tree(folder, policy) and policy.listed.reaches(folder) for folder in folders
    )


def _changes(actions: Sequence[Action]) -> list[Path]:
    # Without `/dev/null` and `/dev/stderr`, which is a link to some other file of this process.
    streams = {
        real(path) for action in actions for path in action.writes if path.parent == _DEVICES
    }
    return [path for action in actions for path in action.changes if path not in streams]


def _is_listed(path: Path, policy: GuardPolicy) -> bool:
    return _is_in_work_tree(path, policy) and policy.listed.name_of(path) is not None


def _is_in_work_tree(path: Path, policy: GuardPolicy) -> bool:
    root = checkout_root(real(policy.run_directory or policy.project))
    if UNKNOWN in str(path) or root not in path.parents:
        return False
    return ".git" not in map(fold_case, path.relative_to(root).parts)

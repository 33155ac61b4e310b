"""guard-config: an agent may change neither the guards' settings nor the receipts."""

import re
from collections.abc import Sequence
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.git import git_command
from router.guards.tool_call import UNKNOWN, Action, ToolCall, fold_case, locate
from router.system.files import real, small_text

_STORE = ".modelbind"
_CONFIG_FILE = re.compile(
    r"/(modelbind\.toml|modelbind/config\.toml|\.planning/(.*/)?config\.json)$"
)
_GUARD_KEYS = re.compile(r"\b(guards|disabled|deny_paths|mcp_allow|cli_first)\b", re.IGNORECASE)


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    if _edits_guard_keys(call, actions):
        return "only the user may change the guards. Ask them to."
    store = real(policy.project / _STORE)
    if any(_changes_store(action, store) for action in actions):
        return (
            f"this would change {store}, where only modelbind may write its receipts. "
            f"You may read them. To clean up, name other paths, or use `git clean -x -e {_STORE}`."
        )
    return None


def _edits_guard_keys(call: ToolCall, actions: Sequence[Action]) -> bool:
    """Whether the call changes a config file that has guard settings, or would give it some."""
    paths = (path for action in actions for path in (*action.writes, *action.removes))
    files = [path for path in paths if _CONFIG_FILE.search(str(path))]
    if not files:
        return False
    if any(map(_GUARD_KEYS.search, (call.content, call.shell, call.code, call.typed))):
        return True
    return any(file.name == "config.toml" or "guards" in small_text(file).lower() for file in files)


def _changes_store(action: Action, store: Path) -> bool:
    for path in action.changes:
        may_be_store = _STORE in path.parts and UNKNOWN in str(path).partition(_STORE)[0]
        if may_be_store or Path(fold_case(path)).is_relative_to(fold_case(store)):
            return True
    removed = (*action.removed, *_cleaned_of_ignored_files(action))
    overlaps = (store.is_relative_to(path) or path.is_relative_to(store) for path in removed)
    return any(overlaps) and store.exists()


def _cleaned_of_ignored_files(action: Action) -> list[Path]:
    """Where `git clean` would remove ignored files, which is what the receipts are."""
    git = git_command(action)
    if not git or git.verb != "clean" or git.arguments.has("-n --dry-run"):
        return []
    spared = _STORE in (pattern.strip("/") for pattern in git.arguments.values("-e --exclude"))
    # With -X a pattern adds to what is removed.
    if git.arguments.has("-X") or (git.arguments.has("-x") and not spared):
        return [real(locate(name, git.directory)) for name in git.arguments.operands or ["."]]
    return []

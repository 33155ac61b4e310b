"""Parse codex's hook payloads, and word the guards' answers for it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from router.guards.tool_call import ToolCall, patched_files
from router.lanes.base import Launch
from router.lanes.hook_support import ALLOW, ToolInput, first_present, permission
from router.lanes.run_state import RunState


def tool_call(payload: Mapping[str, Any], shell_cwd: Path | None) -> ToolCall | None:
    given = ToolInput.of(payload)
    if given is None:
        return None
    match given.tool:
        case "Bash" | "exec_command" | "shell":
            cwd = given.cwd / given.text("workdir")
            # 0.177.4 runs no hook for `write_stdin`.
            return given.call(shell=given.required("command", "cmd"), cwd=cwd, hides_input=True)
        case "write_stdin":
            return given.call(typed=given.text("chars"))
        case "apply_patch":
            patch = given.required("command", "input", "patch")
            return given.call(writes=patched_files(patch), content=patch)
        case "view_image":
            return given.call(reads=(given.required("path"),))
        case "exec" | "js_repl":
            return given.call(code=given.required("input", "code"))
    return given.unknown_tool()


def denial(reason: str) -> str:
    return permission("deny", reason)


def consent(call: ToolCall) -> str:
    return ALLOW


def session_began(launch: Launch, state: RunState) -> bool:
    return False  # it announces its thread before it runs the hooks


def rule_files(folders: Sequence[Path]) -> list[Path]:
    names = ("AGENTS.override.md", "AGENTS.md")
    found = [path for folder in folders for path in first_present(folder, *names)]
    # The AGENTS.md beside an override counts as loaded, since the user meant to replace it.
    return found + [path.with_name("AGENTS.md") for path in found]

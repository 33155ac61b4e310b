"""Parse Hermes's hook payloads. It has no sandbox, so a tool that is not listed here is denied."""

import json
import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import evolve

from router.guards.tool_call import ToolCall, patched_files
from router.lanes.base import Launch
from router.lanes.hermes.command import run_home
from router.lanes.hook_support import ALLOW, ToolInput, first_present
from router.lanes.run_state import RunState

# A delegate's own tool calls come to the hook too.
_HARMLESS = (
    *("todo", "clarify", "delegate_task", "session_search", "skills_list", "skill_view"),
    *("web_search", "web_extract", "x_search", "read_terminal", "close_terminal"),
    *("tool_search", "tool_describe"),
)
_RULE_FILES = ("AGENTS.md", "agents.md", "CLAUDE.md", "claude.md")


def tool_call(payload: Mapping[str, Any], shell_cwd: Path | None) -> ToolCall | None:
    given = ToolInput.of(payload)
    if given is None:
        return None
    # The payload has the cwd of Hermes itself, but every tool follows the shell's.
    if shell_cwd and os.path.isdir(shell_cwd):  # noqa: PTH112
        given = evolve(given, cwd=shell_cwd)
    match given.tool:
        case "terminal":
            cwd = given.cwd / os.path.expanduser(given.text("workdir"))  # noqa: PTH111
            lasts = not given.fields.get("background")
            return given.call(shell=given.required("command"), cwd=cwd, moves_shell=lasts)
        case "process":
            return given.call(typed=given.text("data"))
        case "execute_code":
            return given.call(code=given.required("code"))
        case "read_file":
            return given.call(reads=(given.required("path"),))
        case "search_files":
            names_only = given.text("target") == "files"
            return given.call(reads=() if names_only else given.search_paths("file_glob"))
        case "vision_analyze":
            return given.call(reads=(given.text("image_url"),))
        case "write_file":
            return given.call(writes=(given.required("path"),), content=given.text("content"))
        case "patch":
            given.required("path", "patch")
            paths = (given.text("path"), *patched_files(given.text("patch")))
            return given.call(writes=paths, content=given.text("patch", "new_string"))
        case "cronjob":
            job = f"{given.text('prompt')}\n{given.text('script')}"
            return given.call() if given.text("action") == "list" else given.call(job=job)
        case "memory" | "skill_manage":
            return given.call(has_other_effects=True)
    return given.call(classified=given.tool in _HARMLESS or given.tool.startswith("mcp__"))


def denial(reason: str) -> str:
    return json.dumps({"decision": "block", "reason": reason})


def consent(call: ToolCall) -> str:
    return ALLOW


def session_began(launch: Launch, state: RunState) -> bool:
    # Without hooks Hermes reports nothing, but it still stores each reply as it comes.
    store = f"{(run_home(launch) / 'state.db').as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(store, uri=True, timeout=0)) as database:
            query = "SELECT 1 FROM messages WHERE role = 'assistant' LIMIT 1"
            return database.execute(query).fetchone() is not None
    except sqlite3.Error:
        return False


def rule_files(folders: Sequence[Path]) -> list[Path]:
    """Hermes loads one file: the nearest of its own kind, else one in the working directory."""
    for folder in reversed(folders):
        if found := first_present(folder, ".hermes.md", "HERMES.md"):
            return found
    return first_present(folders[-1], *_RULE_FILES)

"""The interface between the guards and a CLI's hooks, and helpers for a lane's `hooks.py`."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from attrs import evolve, frozen

from router.guards.tool_call import UNKNOWN, ToolCall, UnreadableCallError
from router.lanes.base import Launch
from router.lanes.run_state import RunState

ALLOW = "{}"
"""The hook answer that leaves a call to the CLI's own permissions and the user's hooks."""


class HookSupport(Protocol):
    def tool_call(self, payload: Mapping[str, Any], shell_cwd: Path | None) -> ToolCall | None:
        """Parse a pre-tool hook's payload, or return None for any other event.

        `shell_cwd` is the directory in which the last `moves_shell` call ended.
        """

    def denial(self, reason: str) -> str:
        """Return the hook answer that blocks a call, as JSON."""

    def consent(self, call: ToolCall) -> str:
        """Return the hook answer for a call that the guards pass. Nobody is there to approve it."""

    def session_began(self, launch: Launch, state: RunState) -> bool:
        """Whether the CLI has surely got past its session-start hooks."""

    def rule_files(self, folders: Sequence[Path]) -> list[Path]:
        """Return the rule files that the CLI loads by itself. `folders` lead from root to cwd."""


@frozen
class ToolInput:
    """A tool call in a hook payload with Claude Code's field names, which the others share."""

    tool: str
    cwd: Path
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, payload: Mapping[str, Any]) -> "ToolInput | None":
        tool, fields, cwd = (payload.get(key) for key in ("tool_name", "tool_input", "cwd"))
        event = str(payload.get("hook_event_name") or "").lower()
        # An event of any other name is judged if it has a tool, so that a renaming fails closed.
        if event.startswith("post") or (event and "tool" not in event and tool is None):
            return None
        if not tool or not isinstance(tool, str):
            raise UnreadableCallError("its payload names no tool")
        if isinstance(fields, str):  # a free-form tool
            fields = {"input": fields}
        if not isinstance(fields, dict | None) or not isinstance(cwd, str | None):
            raise UnreadableCallError("its tool_input or cwd has the wrong type")
        return cls(tool, Path(cwd or "").absolute(), fields or {})

    def text(self, *keys: str) -> str:
        """Return the first of these fields that is not empty."""
        value = next((self.fields[key] for key in keys if self.fields.get(key)), "")
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return shlex.join(value)
        if not isinstance(value, str):
            raise UnreadableCallError(f"its {keys[0]} is not text")
        return value

    def required(self, *keys: str) -> str:
        if not any(self.fields.get(key) is not None for key in keys):
            raise UnreadableCallError(f"it has no {keys[0]}")
        return self.text(*keys)

    def search_paths(self, glob_key: str) -> tuple[str, ...]:
        """Return a search's path, and a path that stands for the files that its glob matches."""
        glob = self.text(glob_key)
        picked = [f"{UNKNOWN}/{glob}"] if glob and not glob.startswith("!") else []
        return (self.text("path") or ".", *picked)

    def unknown_tool(self) -> ToolCall:
        """Describe a call to an unknown tool by any `command` or `code` field that it has."""
        command, code = (self.fields.get(key) for key in ("command", "code"))
        if self.tool.startswith("mcp__"):
            return self.call()
        return self.call(
            shell=command if isinstance(command, str) else "",
            code=code if isinstance(code, str) else "",
        )

    def call(self, **effects: Any) -> ToolCall:
        bare = ToolCall(tool=self.tool, cwd=self.cwd, mcp=self.tool.startswith("mcp__"))
        return evolve(bare, **effects)


def permission(verdict: str, reason: str) -> str:
    """Return a verdict in Claude Code's hook format, which codex adopted."""
    decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}})


def first_present(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()][:1]

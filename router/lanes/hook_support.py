"""What the guards need from a CLI: its hook payloads read, its verdicts worded, its rule files."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from attrs import evolve, frozen

from router.guards.tool_call import UNKNOWN, ToolCall, UnreadableCallError
from router.lanes.base import Launch
from router.lanes.run_state import RunState
from router.lanes.spec import LaneSpec

ALLOW = "{}"
"""No opinion, on every CLI: its own permissions and the user's hooks still decide."""


class HookSupport(Protocol):
    def tool_call(self, payload: Mapping[str, Any], shell_cwd: Path | None) -> ToolCall | None:
        """None for any other event. `shell_cwd` is where the last `moves_shell` call ended."""

    def denial(self, reason: str) -> str: ...

    def consent(self, call: ToolCall) -> str:
        """The answer to a call that passes, in a run where nobody can approve it."""

    def session_began(self, launch: Launch, state: RunState) -> bool:
        """Whether the CLI has surely got past its session-start hooks."""

    def rule_files(self, folders: Sequence[Path]) -> list[Path]:
        """Those that the CLI loads by itself, given the folders from the checkout's root down."""


def hooks_of(spec: LaneSpec) -> HookSupport | None:
    return spec.hooks


@frozen
class ToolInput:
    """The fields that the payloads of all three CLIs share."""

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
        """The first of these fields that is given."""
        value = next((self.fields[key] for key in keys if self.fields.get(key)), "")
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return shlex.join(value)
        if not isinstance(value, str):
            raise UnreadableCallError(f"its {keys[0]} is not text")
        return value

    def need(self, *keys: str) -> str:
        if not any(self.fields.get(key) is not None for key in keys):
            raise UnreadableCallError(f"it has no {keys[0]}")
        return self.text(*keys)

    def searched(self, glob_key: str) -> tuple[str, ...]:
        """The path of a search, and a path that stands for the files that its glob picks."""
        glob = self.text(glob_key)
        picked = [f"{UNKNOWN}/{glob}"] if glob and not glob.startswith("!") else []
        return (self.text("path") or ".", *picked)

    def unlisted(self) -> ToolCall:
        """A tool that the adapter does not know is still judged by a command or code it holds."""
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
    """A verdict in Claude Code's hook format, which codex adopted."""
    decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}})


def first_present(folder: Path, *names: str) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()][:1]

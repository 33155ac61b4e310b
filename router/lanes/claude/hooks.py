"""Parse claude's hook payloads, and word the guards' answers for it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from router.guards.tool_call import ToolCall
from router.lanes.base import Launch
from router.lanes.claude import settings as own
from router.lanes.hook_support import ALLOW, ToolInput, permission
from router.lanes.run_state import RunState

APPROVAL = "PermissionRequest"
"""The event by which claude asks about a call, such as a write to a file that it protects."""
_NOT_APPROVED = (
    "This needs approval, which modelbind gives only to a call that changes nothing but files "
    "that your task lists. Change those in a call of their own. If you need more, say so."
)


def tool_call(payload: Mapping[str, Any], shell_cwd: Path | None) -> ToolCall | None:
    given = ToolInput.of(payload)
    if given is None:
        return None
    if payload.get("hook_event_name") != APPROVAL:
        return _effects(given)
    # It has no suggestions where one of the user's rules or hooks asks. That is theirs to answer.
    is_claudes_own = "permission_suggestions" in payload
    return evolve(_effects(given), needs_approval=True) if is_claudes_own else None


def _effects(given: ToolInput) -> ToolCall:
    match given.tool:
        case "Bash" | "PowerShell":
            return given.call(shell=given.required("command"))
        case "Read" | "NotebookRead":
            return given.call(reads=(given.required("file_path", "notebook_path"),))
        case "Grep":
            return given.call(reads=given.search_paths("glob"))
        case "Write" | "Edit" | "MultiEdit" | "NotebookEdit":
            path = given.required("file_path", "notebook_path")
            content = given.text("content", "new_string") or str(given.fields.get("edits", ""))
            return given.call(writes=(path,), content=content)
    return given.unknown_tool()


def denial(reason: str) -> str:
    return permission("deny", reason)


def consent(call: ToolCall) -> str:
    if call.needs_approval:
        refusal = {"behavior": "deny", "message": _NOT_APPROVED}
        decision = {"behavior": "allow"} if call.approved else refusal
        return json.dumps({"hookSpecificOutput": {"hookEventName": APPROVAL, "decision": decision}})
    # With -p, an MCP tool that nothing allows is denied. The user's deny rules still beat this.
    return permission("allow", "modelbind allows MCP tools") if call.mcp else ALLOW


def session_began(launch: Launch, state: RunState) -> bool:
    # The event that first names the model follows the hooks; a real session has a transcript.
    transcripts = own.home(launch).glob(f"projects/*/{launch.session_id}.jsonl")
    return bool(state.reports) and any(transcripts)


def rule_files(folders: Sequence[Path]) -> list[Path]:
    found = [
        path
        for folder in folders
        for name in ("CLAUDE.md", ".claude/CLAUDE.md")
        if (path := folder / name).is_file()
    ]
    # 2.1.358 also falls back on AGENTS.md, but a rule sent twice is better than one lost.
    imported = [path.with_name("AGENTS.md") for path in found if _imports_agents_file(path)]
    return found + imported


def _imports_agents_file(path: Path) -> bool:
    return not {b"@AGENTS.md", b"@./AGENTS.md"}.isdisjoint(path.read_bytes().split())

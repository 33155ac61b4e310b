"""block-backend-tier: only the allowed MCP tools, and a CLI where the user prefers one."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from router.guards.policy import GuardPolicy
from router.guards.tool_call import Action, ToolCall


def tool_matches(tool: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(tool.lower(), glob.strip().lower()) for glob in globs)


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    if not call.mcp:
        return None
    for glob, command in policy.keys.cli_first.items():
        if tool_matches(call.tool, [glob]) and _available(command, policy):
            return f"this project prefers a CLI to {call.tool}. Run `{command}` instead."
    for allowed in (policy.keys.mcp_allow, policy.projects_mcp_allow):
        if allowed is not None and not tool_matches(call.tool, allowed):
            return (
                f"{call.tool} is not among the MCP tools allowed here "
                f"({', '.join(allowed) or 'none'}). Use a command-line tool, or say what you need."
            )
    return None


def _available(command: str, policy: GuardPolicy) -> bool:
    """Whether the CLI works and its help lists the verb. If not, the MCP tool stays allowed."""
    program, *words = command.split() or [""]
    usage = policy.helper_output(policy.project, program, "--help")
    verbs = [word for word in words[:1] if re.fullmatch(r"[a-z][\w-]*", word)]
    return usage is not None and set(verbs) <= set(re.findall(r"[\w-]+", usage))

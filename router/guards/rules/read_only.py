"""read-only: deny the tools that change things. The operating system stops a command's writes."""

from collections.abc import Sequence

from router.guards.policy import GuardPolicy
from router.guards.rules.backend_tier import tool_matches
from router.guards.tool_call import Action, ToolCall


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    unlisted = call.mcp and not tool_matches(call.tool, policy.keys.mcp_allow or ())
    if call.writes or call.has_other_effects or call.job or unlisted:
        return f"this run may only read, and {call.tool} could change something. Read, then report."
    if policy.area is None and (call.shell or call.code or call.typed):
        return (
            "this run may only read, and the operating system does not confine it, so nothing "
            "would stop a command or code from writing. Use the read and search tools, then report."
        )
    return None

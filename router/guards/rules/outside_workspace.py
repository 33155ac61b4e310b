"""outside-workspace: tell a file tool where it may write. The system would only give an errno."""

from collections.abc import Sequence

from router.guards.policy import GuardPolicy
from router.guards.tool_call import Action, ToolCall, expand_home, locate
from router.system.confinement import HOW_TO_WIDEN
from router.system.files import real


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    for name in filter(None, call.writes):
        path = real(locate(expand_home(name, str(policy.home)), call.cwd))
        if policy.area and not policy.area.allows(path):
            return (
                f"this run may not write to {path}. Your workspace is "
                f"{policy.run_directory or policy.project}: make the change there. "
                f"Or tell the user: {HOW_TO_WIDEN}."
            )
    return None

"""Explain the failures of a run that was started from inside another agent's shell."""

import socket
from collections.abc import Mapping

from receipts.records import Failure
from router.errors import DeniedError, FailureKind
from router.lanes.registry import CLIS
from router.system.confinement import INHERITED

_LEAVE_SANDBOX = "approve running modelbind outside the sandbox, or run it in a terminal"


def require_network_access(environ: Mapping[str, str]) -> None:
    """Raise DeniedError inside Codex's no-network sandbox.

    Call this before `asyncio.to_thread`, which hangs there.
    """
    if not environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        return
    try:  # the variable is no proof: a process outside the sandbox may have inherited it
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
    except PermissionError:
        message = "this shell is inside Codex's sandbox, where no CLI can reach its provider"
        raise DeniedError(FailureKind.INSIDE_SANDBOX, message, fix=_LEAVE_SANDBOX) from None


def require_no_clis_sandbox(environ: Mapping[str, str]) -> None:
    """Raise DeniedError inside a run that its CLI's own sandbox confines."""
    if (lane := environ.get(INHERITED)) in CLIS:
        raise DeniedError(
            FailureKind.INSIDE_SANDBOX,
            f"this shell is inside {lane}'s sandbox, where no CLI can keep its login or session",
            fix="run it in a terminal, or from an agent on another lane",
        )


def with_nested_run_fix(failure: Failure, environ: Mapping[str, str]) -> Failure:
    """Return the failure with another fix, if the agent that started modelbind caused it."""
    if environ.get("CODEX_THREAD_ID") and "Read-only file system" in failure.message:
        fix = f"Codex's sandbox keeps this shell from writing there: {_LEAVE_SANDBOX}"
    elif failure.kind not in (FailureKind.NOT_LOGGED_IN, FailureKind.AUTH):
        return failure
    elif environ.get("HERMES_SESSION_ID"):
        fix = (
            "Hermes hides provider keys, such as ANTHROPIC_API_KEY, from its commands: "
            "give the CLI a stored login, or run modelbind in a terminal"
        )
    elif environ.get("CLAUDECODE"):
        fix = f"{failure.fix} (Claude Code hides CLAUDE_CODE_OAUTH_TOKEN from its commands)"
    else:
        return failure
    return failure.model_copy(update={"fix": fix})

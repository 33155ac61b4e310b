"""Add the guards' hook command and the project's rule files to a launch.

It is apart from `guards.py` so that a dry run imports neither asyncio nor the guards' rules.
"""

import sys
from pathlib import Path

from attrs import evolve

from router.config.loader import Config
from router.errors import DeniedError, FailureKind
from router.guards import hook_client
from router.guards.policy import READ_ONLY, GuardPolicy, policy_for
from router.guards.tool_call import FAILED, Denial
from router.lanes.base import Launch
from router.lanes.hook_support import ALLOW, HookSupport
from router.lanes.prompt import missed_rules
from router.runs.prepare import Prepared

SOCKET = "guard.sock"
WITHOUT_GUARDS = '`[guards] disabled = ["all"]` runs without guards'
_UNREACHABLE = Denial(FAILED, "the guards do not answer. Stop, and report this.")


def preview_launch(config: Config, prepared: Prepared) -> Launch:
    """Return the launch as the guards would extend it, for a dry run."""
    launch, hooks = prepared.launch, prepared.route.via.spec.hooks
    policy = run_policy(config, prepared)
    return with_hook(launch, hooks, launch.scratch / SOCKET, policy) if hooks else launch


def run_policy(config: Config, prepared: Prepared) -> GuardPolicy:
    """Return the guard policy of one run. Raises DeniedError if the lane cannot enforce it."""
    launch, lane, policy = prepared.launch, prepared.route.via, policy_for(config)
    enabled = policy.enabled
    if launch.access == "read-only" and not launch.own_sandbox:
        enabled = (*enabled, READ_ONLY)
    if READ_ONLY in enabled and launch.area and not lane.spec.load_hooks:
        enabled = policy.enabled  # the operating system stops its writes
    if enabled and not lane.spec.load_hooks:
        message = f"the {lane.name} lane has no hooks, so the guards cannot hold there"
        fix = None if READ_ONLY in enabled else WITHOUT_GUARDS
        raise DeniedError(FailureKind.GUARDS_NOT_LIVE, message, fix=fix)
    return evolve(
        policy,
        enabled=enabled,
        run_directory=launch.cwd,
        environ=launch.environ,
        area=launch.area,
        listed=launch.listed,
        opened=launch.opened if launch.own_sandbox else (),
    )


def with_hook(launch: Launch, hooks: HookSupport, address: Path, policy: GuardPolicy) -> Launch:
    """Add the hook. It runs even with every guard off, to count commands and allow MCP tools."""
    fallback = hooks.denial(str(_UNREACHABLE)) if policy.enabled else ALLOW
    # -S skips `site`, which is most of the interpreter's start-up.
    hook = (sys.executable, "-I", "-S", hook_client.__file__, str(address), fallback)
    return evolve(launch, hook=hook, rules=missed_rules(hooks, launch.cwd))

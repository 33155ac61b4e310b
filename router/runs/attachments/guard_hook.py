"""What the guards add to a launch. A dry run stops here, so this imports none of the rules."""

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


def previewed(config: Config, prepared: Prepared) -> Launch:
    launch, hooks = prepared.launch, prepared.route.via.spec.hooks
    policy = run_policy(config, prepared)
    return with_hook(launch, hooks, launch.scratch / SOCKET, policy) if hooks else launch


def run_policy(config: Config, prepared: Prepared) -> GuardPolicy:
    launch, lane, policy = prepared.launch, prepared.route.via, policy_for(config)
    hooks = lane.spec.hooks
    confine = launch.access == "read-only" and hooks and not lane.spec.enforces_read_only
    enabled = (*policy.enabled, READ_ONLY) if confine else policy.enabled
    if enabled and not hooks:
        message = f"the {lane.name} lane has no hooks, so the guards cannot hold there"
        raise DeniedError(FailureKind.GUARDS_NOT_LIVE, message, fix=WITHOUT_GUARDS)
    return evolve(policy, enabled=enabled, own=launch.cwd, environ=launch.environ)


def with_hook(launch: Launch, hooks: HookSupport, address: Path, policy: GuardPolicy) -> Launch:
    """With every guard off the hook still runs: it counts commands, and consents to MCP tools."""
    unanswered = hooks.denial(str(_UNREACHABLE)) if policy.enabled else ALLOW
    # -S skips `site`, which is most of the interpreter's start-up.
    hook = (sys.executable, "-I", "-S", hook_client.__file__, str(address), unanswered)
    return evolve(launch, hook=hook, rules=missed_rules(hooks, launch.cwd))

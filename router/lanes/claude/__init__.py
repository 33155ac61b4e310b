"""The claude lane: `claude -p`, as measured on Claude Code 2.1.358."""

from __future__ import annotations

from typing import TYPE_CHECKING

from receipts.model_names import ALIAS_LINES
from router.lanes.spec import LaneSpec, StateFolder

if TYPE_CHECKING:
    from router.lanes.base import Adapter, Host, ScriptedSupport, SkillPlaces
    from router.lanes.hook_support import HookSupport
    from router.lanes.wire_support import WireSupport

STATE = StateFolder("CLAUDE_CONFIG_DIR", ".claude", ("settings.json", "CLAUDE.md"))


def _adapter() -> Adapter:
    from router.lanes.claude.command import ADAPTER

    return ADAPTER


def _scripted() -> ScriptedSupport:
    from router.lanes.claude import scripted

    return scripted


def _hooks() -> HookSupport:
    from router.lanes.claude import hooks

    return hooks


def _wire() -> WireSupport:
    from router.lanes.claude import wire

    return wire


def _skill_places(host: Host) -> SkillPlaces:
    from router.lanes.base import SkillPlaces
    from router.lanes.claude.settings import home

    return SkillPlaces(
        shared=home(host) / "skills",
        local=host.cwd / ".claude" / "skills",
        long_commands="Run it with the Bash tool's `run_in_background`, and wait for it to end.",
    )


LANE = LaneSpec(
    name="claude",
    prefix="anthropic/",
    drivers=("claude-cli",),
    family="anthropic",
    models=(
        rf"(?:{'|'.join(ALIAS_LINES)})(?:\[1m\])?$|claude-"
        r"|(?:[a-z-]+\.)?anthropic\.claude-|arn:aws[a-z-]*:bedrock:.*claude|.*publishers/anthropic/"
    ),
    efforts=("low", "medium", "high", "xhigh", "max"),
    credentials=(
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "CLAUDE_CODE_OAUTH_TOKEN",
    ),
    install="npm install -g @anthropic-ai/claude-code",
    load_adapter=_adapter,
    load_scripted=_scripted,
    load_hooks=_hooks,
    load_wire=_wire,
    skill_places=_skill_places,
    state=STATE,
    drilled_version="2.1.358",
)

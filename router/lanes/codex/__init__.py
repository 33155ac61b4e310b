"""The codex lane: `codex exec`, as measured on codex-cli 0.177.4."""

from __future__ import annotations

from typing import TYPE_CHECKING

from router.config.settings import EFFORTS
from router.lanes.spec import LaneSpec, StateFolder

if TYPE_CHECKING:
    from router.lanes.base import Adapter, Host, ScriptedSupport, SkillPlaces
    from router.lanes.hook_support import HookSupport
    from router.lanes.wire_support import WireSupport

STATE = StateFolder("CODEX_HOME", ".codex", ("config.toml", "hooks.json", "AGENTS.md"))


def _adapter() -> Adapter:
    from router.lanes.codex.command import ADAPTER

    return ADAPTER


def _scripted() -> ScriptedSupport:
    from router.lanes.codex import scripted

    return scripted


def _hooks() -> HookSupport:
    from router.lanes.codex import hooks

    return hooks


def _wire() -> WireSupport:
    from router.lanes.codex import wire

    return wire


def _skill_places(host: Host) -> SkillPlaces:
    from router.lanes.base import SkillPlaces
    from router.lanes.codex.settings import home

    return SkillPlaces(
        shared=home(host) / "skills",
        local=host.cwd / ".agents" / "skills",
        long_commands=(
            "Your sandbox keeps other agents from the network and from git, so ask the user to "
            "approve running it outside the sandbox. Keep polling until it ends."
        ),
    )


LANE = LaneSpec(
    name="codex",
    prefix="openai/",
    drivers=("codex-cli",),
    family="openai",
    models=r"gpt-|codex-|o\d+(?:-|$)",
    efforts=EFFORTS,
    credentials=("CODEX_API_KEY", "OPENAI_API_KEY"),
    install="npm install -g @openai/codex",
    load_adapter=_adapter,
    load_scripted=_scripted,
    load_hooks=_hooks,
    load_wire=_wire,
    skill_places=_skill_places,
    state=STATE,
    drilled_version="0.177.4",
)

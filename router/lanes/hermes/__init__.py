"""The hermes lane: `hermes chat`, as measured on Hermes Agent 0.19.0."""

from __future__ import annotations

from typing import TYPE_CHECKING

from router.config.settings import EFFORTS
from router.lanes.spec import LaneSpec, StateFolder

if TYPE_CHECKING:
    from router.lanes.base import Adapter, Host, ScriptedSupport, SkillPlaces
    from router.lanes.hook_support import HookSupport
    from router.lanes.wire_support import WireSupport

STATE = StateFolder("HERMES_HOME", ".hermes", ("config.yaml",), profiles="profiles")


def _adapter() -> Adapter:
    from router.lanes.hermes.command import ADAPTER

    return ADAPTER


def _scripted() -> ScriptedSupport:
    from router.lanes.hermes import scripted

    return scripted


def _hooks() -> HookSupport:
    from router.lanes.hermes import hooks

    return hooks


def _wire() -> WireSupport:
    from router.lanes.hermes import wire

    return wire


def _skill_places(host: Host) -> SkillPlaces:
    from router.lanes.base import SkillPlaces
    from router.lanes.hermes.settings import home

    # Hermes has no project folder for skills, only a list of external folders.
    return SkillPlaces(
        shared=home(host) / "skills",
        local=host.cwd / ".modelbind" / "skills",
        registry=home(host) / "config.yaml",
        registry_key=("skills", "external_dirs"),
        long_commands=(
            "Run it with the terminal tool's `background`, and wait for it with the process tool. "
            "Do not use `delegate_task` in its place: that may ignore the model."
        ),
    )


LANE = LaneSpec(
    name="hermes",
    prefix="hermes/",
    drivers=("hermes-terminal-tool", "hermes-chat"),
    efforts=EFFORTS,
    credentials=("OPENROUTER_API_KEY", "ANTHROPIC_TOKEN"),
    install="pipx install 'hermes-agent[anthropic]'",
    load_adapter=_adapter,
    load_scripted=_scripted,
    load_hooks=_hooks,
    load_wire=_wire,
    skill_places=_skill_places,
    state=STATE,
    drilled_version="0.19.0",
)

"""Where a CLI looks for skills. Each lane that has them answers in its own `skills` module."""

from pathlib import Path
from typing import Protocol, cast

from attrs import frozen

from router.lanes.adapter import Host
from router.lanes.registry import CLIS


@frozen(kw_only=True)
class SkillPlaces:
    shared: Path
    """For all of the user's projects."""
    local: Path
    registry: Path | None = None
    """A YAML file that must list `local` under `registry_key`, or the CLI does not look there."""
    registry_key: tuple[str, ...] = ()
    long_commands: str
    """Tells an agent how to let a dispatch run from inside this CLI."""


class Skills(Protocol):
    def places(self, host: Host) -> SkillPlaces: ...


def skill_places(host: Host) -> dict[str, SkillPlaces]:
    """By CLI, for the project in `host.cwd`."""
    parts = {name: cli.part("skills") for name, cli in CLIS.items()}
    return {name: cast(Skills, part).places(host) for name, part in parts.items() if part}

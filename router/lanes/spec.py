"""The one value that describes a built-in lane: which models it takes, and what it supports."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from router.config.locations import home

if TYPE_CHECKING:
    from router.lanes.base import Adapter, Host, ScriptedSupport, SkillPlaces
    from router.lanes.hook_support import HookSupport
    from router.lanes.wire_support import WireSupport


@frozen
class StateFolder:
    """Where a CLI keeps its login and sessions. A confined run may write there."""

    variable: str
    default: str
    """Under the home folder."""
    settings: tuple[str, ...] = ()
    """The files in it that stay read-only, where the mechanism can make exceptions."""
    profiles: str | None = None
    """The subfolder for profiles, which share the login of the folder above."""

    def folder(self, environ: Mapping[str, str]) -> Path:
        return Path(environ.get(self.variable) or home(environ) / self.default)

    def root(self, environ: Mapping[str, str]) -> Path:
        folder = self.folder(environ)
        return folder.parent.parent if folder.parent.name == self.profiles else folder


@frozen(kw_only=True)
class LaneSpec:
    """Each lane's package exports one of these as `LANE`.

    Routing imports every lane's, so the code behind it is imported only by its `load_` functions.
    """

    name: str
    """The name of the lane, and of its CLI's program."""
    prefix: str
    """Models that start with this go to the lane, which removes it."""
    drivers: tuple[str, ...]
    """Its values of `execution_driver`. The first is the default, and the last has every tool."""
    family: str | None = None
    """The vendor whose models it runs. None takes any vendor's."""
    models: str = ""
    """A pattern for the names of that vendor's models, which need no prefix."""
    efforts: tuple[str, ...]
    credentials: tuple[str, ...]
    """The variables that hold the vendor's keys. No lane with its own `base_url` gets them."""
    install: str
    """The command that installs the CLI."""
    load_adapter: "Callable[[], Adapter]"
    load_scripted: "Callable[[], ScriptedSupport]"

    # What the lane supports. Each default claims nothing.
    load_hooks: "Callable[[], HookSupport] | None" = None
    load_wire: "Callable[[], WireSupport] | None" = None
    skill_places: "Callable[[Host], SkillPlaces] | None" = None
    state: StateFolder | None = None
    drilled_version: str | None = None
    """The version of the CLI on which the tests prove every guard."""

    @property
    def adapter(self) -> "Adapter":
        return self.load_adapter()

    @property
    def hooks(self) -> "HookSupport | None":
        return self.load_hooks() if self.load_hooks else None

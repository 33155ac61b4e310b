"""The one value that describes a built-in lane: which models it takes, and what it supports."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from router.lanes.base import Adapter, Host, ScriptedSupport, SkillPlaces
    from router.lanes.hook_support import HookSupport
    from router.lanes.wire_support import WireSupport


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
    enforces_read_only: bool = False
    """Whether the CLI itself keeps a read-only run from writing. If not, the guards do."""
    drilled_version: str | None = None
    """The version of the CLI on which the tests prove every guard."""

    @property
    def adapter(self) -> "Adapter":
        return self.load_adapter()

    @property
    def hooks(self) -> "HookSupport | None":
        return self.load_hooks() if self.load_hooks else None

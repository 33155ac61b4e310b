"""The CLIs that modelbind can drive, and the models that each one takes."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from attrs import frozen

from receipts.model_names import ALIAS_LINES

if TYPE_CHECKING:
    from router.lanes.base import Adapter


@frozen
class Cli:
    """Enough to route by. The adapter itself is imported only when a command is built."""

    module: str
    prefix: str
    """The routing prefix, which is removed."""
    drivers: tuple[str, ...]
    """The first is the default."""
    family: str | None = None
    """None takes a model of any family."""
    models: str = ""
    """A pattern for the names that come here with no prefix."""

    @property
    def adapter(self) -> "Adapter":
        return cast("Adapter", import_module(self.module))

    def part(self, name: str) -> object | None:
        """An optional part of the adapter, `wire`, `hooks` or `skills`, imported when needed."""
        adapter = import_module(self.module)
        if hasattr(adapter, "__path__") and find_spec(f"{self.module}.{name}"):
            return import_module(f"{self.module}.{name}")
        return getattr(adapter, name, None)


_CLAUDE_MODELS = (
    rf"(?:{'|'.join(ALIAS_LINES)})(?:\[1m\])?$|claude-"
    r"|(?:[a-z-]+\.)?anthropic\.claude-|arn:aws[a-z-]*:bedrock:.*claude|.*publishers/anthropic/"
)
_OPENAI_MODELS = r"gpt-|codex-|o\d+(?:-|$)"

# By the name of the program, which is also that of its built-in lane.
CLIS = {
    "claude": Cli(
        "router.lanes.claude", "anthropic/", ("claude-cli",), "anthropic", _CLAUDE_MODELS
    ),
    "codex": Cli("router.lanes.codex", "openai/", ("codex-cli",), "openai", _OPENAI_MODELS),
    "hermes": Cli("router.lanes.hermes", "hermes/", ("hermes-terminal-tool", "hermes-chat")),
}
INHERIT_LANE = "claude"

"""Find the installed definition of one of GSD's agents, as text for its prompt."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from receipts.front_matter import decode
from receipts.records import Source
from router.config.catalog import agent_name
from router.config.loader import Config
from router.config.locations import named_path
from router.config.trust import is_private
from router.errors import ConfigError, FailureKind
from router.system.files import real

MAX_FILE_BYTES = 1024 * 1024
# Where GSD Core 1.14.0 installs globally: each runtime's variable for its folder, and the default.
_HOMES = (
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CODEX_HOME", "~/.codex"),
    ("HERMES_HOME", "~/.hermes"),
    ("OPENCODE_CONFIG_DIR", "$XDG/opencode"),
    ("KILO_CONFIG_DIR", "$XDG/kilo"),
    ("CURSOR_CONFIG_DIR", "~/.cursor"),
    ("COPILOT_CONFIG_DIR", "~/.copilot"),
    ("ANTIGRAVITY_CONFIG_DIR", "~/.gemini/config"),
    ("WINDSURF_CONFIG_DIR", "~/.codeium/windsurf"),
    ("AUGMENT_CONFIG_DIR", "~/.augment"),
    ("CLINE_CONFIG_DIR", "~/.cline"),
    ("CODEBUDDY_CONFIG_DIR", "~/.codebuddy"),
    ("KIMI_CODE_HOME", "~/.kimi-code"),
    ("QWEN_CONFIG_DIR", "~/.qwen"),
    ("TRAE_CONFIG_DIR", "~/.trae"),
    ("ZCODE_CONFIG_DIR", "~/.zcode"),
)


def definition(config: Config, agent: str, *, trusts_project: bool = True) -> str:
    """The project's definition, else the user's global one, else ""."""
    name = agent_name(agent)
    if not re.fullmatch(r"gsd-[\w-]{1,100}", name):
        return ""
    names = f"{name}.md", f"{name}.agent.md"  # the second is Copilot's
    own = [file for one in names for file in sorted(config.project.glob(f".*/agents/{one}"))]
    if own and trusts_project:
        file, shown = own[0], str(own[0].relative_to(config.project))
        _require_shareable(file, shown, config.project)
    else:
        files = (home / "agents" / one for home in _homes(config) for one in names)
        # os.path, because Path raises on a folder that is closed.
        if not (shown := str(next(filter(os.path.isfile, files), ""))):
            return ""
        file = Path(shown)
    # Its front matter names a model and tools, which are not its to choose here.
    body = re.sub(r"(?s)\A---.*?\n---", "", prompt_file(file, shown, None)).strip()
    # Only a CLI that loads the file itself expands imports.
    imports = " A line that begins with @ names a file to read." if "\n@" in body else ""
    return f"Your role, as GSD defines it. Where it differs, the above wins.{imports}\n\n{body}"


def prompt_file(path: Path, name: str, where: Source | None) -> str:
    """The text of a file that becomes part of a prompt."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        message, fix = f"{name} cannot be read: {error.strerror}", "check the path"
        raise ConfigError(FailureKind.BAD_TEMPLATE, message, fix=fix, where=where) from None
    if len(data) > MAX_FILE_BYTES:
        message = f"{name} is larger than 1 MB"
        fix = "put the material in other files, and name them in this one"
        raise ConfigError(FailureKind.BAD_TEMPLATE, message, fix=fix, where=where)
    return decode(data)


def _homes(config: Config) -> Iterator[Path]:
    environ = config.environ
    for variable, default in _HOMES:
        folder = default.replace("$XDG", environ.get("XDG_CONFIG_HOME") or "~/.config")
        # A relative path would let a project's files pass for the user's.
        if (named := environ.get(variable) or folder).startswith(("/", "~")):
            yield named_path(named, config.project, environ)


def _require_shareable(file: Path, shown: str, project: Path) -> None:
    """A link to a shared copy of the same definition is usual. One to any other file is not."""
    if real(file).name != file.name and is_private(file, project):
        raise ConfigError(
            FailureKind.UNTRUSTED_CONFIG,
            "an agent's definition cannot be a link to a secret, or to another file outside",
            where=Source(file=shown),
            fix="replace the link with the definition itself",
        )

"""Move codex's subagents to the bound model, where its settings give them a forbidden one."""

import re
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from attrs import Factory, frozen

from router.lanes.base import Launch
from router.lanes.codex import settings as own
from router.system.lenient_json import Document, read_toml, table, text

_DEFAULT = "default_subagent_model"


@frozen
class SubagentPins:
    """The `-c` settings, and the copies of role files that they point at."""

    config: Document = Factory(dict)
    files: dict[Path, str] = Factory(dict)


def pins(launch: Launch) -> SubagentPins:
    found = SubagentPins()
    if not launch.limits_subagents:
        return found
    if any(launch.must_pin(text(config, "agents", _DEFAULT)) for config in own.layers(launch)):
        found.config[f"agents.{_DEFAULT}"] = launch.model
    for name, role in _roles(launch):
        if launch.must_pin(text(role, "model")) and re.fullmatch(r"[\w-]+", name):
            copy = launch.scratch / "agents" / f"{name}.toml"
            found.files[copy] = tomlkit.dumps(role | {"model": launch.model})
            found.config[f"agents.{name}.config_file"] = str(copy)
    return found


def _roles(launch: Launch) -> Iterator[tuple[str, Document]]:
    """The user's roles. Naming a project's would load it even where codex distrusts the project."""
    home = own.home(launch)
    for file in sorted((home / "agents").rglob("*.toml")):
        role = read_toml(file)
        yield text(role, "name"), role
    for name, entry in table(own.load(launch), "agents").items():
        if named := text(entry, "config_file"):
            yield name, read_toml(home / named)

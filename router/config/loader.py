"""Reads the files, lowest first, into one frozen Config."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from attrs import field, frozen

from receipts.records import Source
from router.config.catalog import Catalog, agent_name, build_catalog
from router.config.files import ConfigFile, Key, read_file
from router.config.locations import (
    PLANNING,
    PROJECT_FILE,
    find_planning,
    find_project,
    gsd_defaults_file,
    misnamed_files,
    user_file,
)
from router.config.normalize import Entry, Fault, nest, read_layer
from router.config.settings import AgentKeys, Settings
from router.config.validate import matters, overreach, unknown_names
from router.errors import ConfigError, FailureKind

_MAX_REPORTED = 20


@frozen(kw_only=True, eq=False)
class Config:
    project: Path
    directory: Path
    """Where the search for the project began."""
    planning: Path | None
    """The active workstream's planning directory, else the project's."""
    workstream: str | None
    environ: Mapping[str, str] = field(repr=False)
    settings: Settings = field(repr=False)
    catalog: Catalog = field(repr=False)
    notices: tuple[str, ...]
    files: tuple[Path, ...]
    """The files that were read, lowest first."""
    _entries: tuple[Entry, ...] = field(repr=False)
    _winners: Mapping[Key, Entry] = field(repr=False)

    def source(self, *key: str) -> Source | None:
        """Where a value was set; None for a default."""
        return self._winners[key].source if key in self._winners else None

    def value(self, *key: str) -> Any:
        """What the files set a key to; None for a default."""
        return self._winners[key].value if key in self._winners else None

    def entries(self, *key: str) -> list[Entry]:
        """What each file gives for a key, lowest first."""
        return [entry for entry in self._entries if entry.key == key and entry.value is not None]

    def overridden(self, source: Source) -> list[Entry]:
        """What lower files gave for the value that `source` set."""
        keys = {
            key
            for key, entry in self._winners.items()
            if (entry.file.name, ".".join(entry.spelled)) == (source.file, source.key)
        }
        lower = (e for e in self._entries if e.key in keys and e.file.name != source.file)
        return [entry for entry in lower if entry.value not in (None, {})]

    def agent_keys(self, agent: str) -> AgentKeys:
        """`[policy]`, with what `[agents.NAME]` sets in its place."""
        name, settings = agent_name(agent), self.settings
        own = settings.agents.get(name, ())
        values = {key: value for key, value in (*settings.policy, *own) if value is not None}
        return AgentKeys.model_construct(
            model=settings.model_overrides.get(name),
            reasoning_effort=settings.effort.agent_overrides.get(name),
            **values,
        )


def load_config(
    project_dir: Path | str = ".",
    *,
    file: Path | str | None = None,
    workstream: str | None = None,
    environ: Mapping[str, str] | None = None,
) -> Config:
    """`file` is read in place of the project's files. Nothing is ever written."""
    environ = MappingProxyType(dict(os.environ if environ is None else environ))
    directory = Path(project_dir).resolve()
    if not directory.is_dir():
        raise ConfigError(
            FailureKind.BAD_CONFIG, f"{directory} is not a directory", fix="check the path"
        )
    project = find_project(directory)
    notices: list[str] = []
    planning, workstream = find_planning(project, workstream, environ, notices)

    own = _read_present([user_file(environ)], project, trusted=True)
    if file is None:
        paths = _project_paths(project, planning, workstream, environ)
        files = own + _read_present(paths, project, trusted=False)
        notices += misnamed_files(project)
    else:
        files = [*own, read_file(Path(file).absolute(), project, trusted=True)]
    layers = [read_layer(one) for one in files]
    entries = [entry for found, _ in layers for entry in found]

    # Merged apart, so that a project's null cannot unset what the user chose.
    users = _merge(entry for entry in entries if entry.file in own)
    winners = users | _merge(entry for entry in entries if entry.file not in own)
    for fault in overreach(entries, users):
        raise _refusal(fault, FailureKind.UNTRUSTED_CONFIG)
    settings = Settings.model_validate(nest(winners.values()))
    catalog = build_catalog(settings)

    faults = [fault for _, found in layers for fault in found]
    faults += unknown_names(winners.values(), settings, catalog)
    for fault in faults:
        if not fault.entry.file.is_json or (
            matters(fault, settings, catalog) and not _is_shadowed(fault, winners, files)
        ):
            raise _refusal(fault, FailureKind.BAD_CONFIG)
    for fault in faults[:_MAX_REPORTED]:
        notices.append(f"{fault.entry.source}: {fault.message}, so it is ignored; {fault.fix}")
    notices += _surprises(settings, catalog, winners)
    return Config(
        project=project,
        directory=directory,
        planning=planning,
        workstream=workstream,
        environ=environ,
        settings=settings,
        catalog=catalog,
        notices=tuple(notices),
        files=tuple(one.path for one in files),
        entries=tuple(entries),
        winners=winners,
    )


def _project_paths(
    project: Path, planning: Path | None, workstream: str | None, environ: Mapping[str, str]
) -> Iterator[Path]:
    if workstream:
        yield project / PLANNING / "config.json"
    yield planning / "config.json" if planning else gsd_defaults_file(environ)
    yield project / PROJECT_FILE


def _read_present(paths: Iterable[Path], project: Path, *, trusted: bool) -> list[ConfigFile]:
    # A dangling link counts as present: to skip it would change models in silence.
    return [read_file(path, project, trusted=trusted) for path in paths if os.path.lexists(path)]


def _merge(entries: Iterable[Entry]) -> dict[Key, Entry]:
    merged: dict[Key, Entry] = {}
    for entry in entries:
        if entry.value is not None:
            merged[entry.key] = entry
        elif (unset := merged.pop(entry.key, None)) and unset.value == {}:
            size = len(entry.key)
            merged = {key: kept for key, kept in merged.items() if key[:size] != entry.key}
    return merged


def _is_shadowed(fault: Fault, winners: Mapping[Key, Entry], files: list[ConfigFile]) -> bool:
    winner = winners.get(fault.entry.key)
    return bool(
        winner and winner.value != {} and files.index(winner.file) > files.index(fault.entry.file)
    )


def _refusal(fault: Fault, kind: FailureKind) -> ConfigError:
    return ConfigError(kind, fault.message, fix=fault.fix, where=fault.entry.source)


def _surprises(settings: Settings, catalog: Catalog, winners: Mapping[Key, Entry]) -> Iterator[str]:
    """Valid settings that do less than they seem to."""
    runtime = catalog.runtime
    tuned = runtime in settings.model_profile_overrides or settings.model_policy.provider
    if runtime != catalog.default_runtime and catalog.runtimes.get(runtime) == {} and not tuned:
        where = winners["runtime",].source
        yield f"{where}: runtime {runtime!r} has no tier table, so tiers give Claude's aliases"
    default = winners.get(("effort", "default"))
    if (
        default
        and default.value != "high"
        and not settings.effort.routing_tier_defaults
        and not catalog.own_agents
    ):
        yield (
            f"{default.source}: as in GSD, each agent's routing tier beats this; "
            f'write effort = "{default.value}" to set it for all'
        )

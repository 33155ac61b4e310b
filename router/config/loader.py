"""Merges the config files into one `Config`. A file that is read later is "higher", and wins."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from attrs import evolve, field, frozen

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
from router.config.normalize import Entry, Mistake, nest, read_entries
from router.config.project_tables import layers
from router.config.settings import AgentKeys, Proof, Settings
from router.config.trust import require_trusted
from router.config.validate import matters, unknown_names
from router.errors import ConfigError, FailureKind

_MAX_REPORTED = 20
_DENY_PATHS = ("guards", "deny_paths")


@frozen(kw_only=True, eq=False)
class Config:
    """A project's merged settings, with the file and line of each value."""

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
    _user_entries: Mapping[Key, Entry] = field(repr=False)

    def source(self, *key: str) -> Source | None:
        """Where a value was set; None for a default."""
        return self._winners[key].source if key in self._winners else None

    def value(self, *key: str) -> Any:
        """The value that the files give a key; None for a default."""
        return self._winners[key].value if key in self._winners else None

    def entries(self, *key: str) -> list[Entry]:
        """Each file's entry for a key, lowest first."""
        return [entry for entry in self._entries if entry.key == key and entry.value is not None]

    def overridden(self, source: Source) -> list[Entry]:
        """The entries of lower files that the value set at `source` replaced."""
        layers_by_key = {
            key: (entry.file, entry.for_one_project)
            for key, entry in self._winners.items()
            if (entry.file.name, ".".join(entry.spelled)) == (source.file, source.key)
        }
        lower = (
            entry
            for entry in self._entries
            if layers_by_key.get(entry.key) not in (None, (entry.file, entry.for_one_project))
        )
        return [entry for entry in lower if entry.value not in (None, {})]

    def require_trusted(self) -> None:
        """Repeat the check made on loading, since a file that it names may now be a link."""
        require_trusted(self._winners, self._user_entries, self.project, self.environ)

    def needs_wire_proof(self, given: Proof | None) -> bool:
        """`given` is the caller's choice, which beats the config's."""
        return (given or self.settings.proof) == "wire"

    def agent_keys(self, agent: str) -> AgentKeys:
        """An agent's keys: those of `[policy]`, each replaced if `[agents.NAME]` sets it."""
        name, settings = agent_name(agent), self.settings
        own = settings.agents.get(name, ())
        values = {key: value for key, value in (*settings.policy, *own) if value is not None}
        return AgentKeys(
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
    """Read the user's config file and the project's, or raise ConfigError. Nothing is written.

    The project is searched for from `project_dir` upwards. `file` is read in place of its files.
    `workstream` names a GSD workstream. `environ` defaults to a copy of `os.environ`.
    """
    environ = MappingProxyType(dict(os.environ if environ is None else environ))
    directory = Path(project_dir).resolve()
    if not directory.is_dir():
        raise ConfigError(
            FailureKind.BAD_CONFIG, f"{directory} is not a directory", fix="check the path"
        )
    project = find_project(directory)
    notices: list[str] = []
    planning, workstream = find_planning(project, workstream, environ, notices)

    user_files = _read_present([user_file(environ)], project, trusted=True)
    if file is None:
        paths = list(_project_paths(project, planning, workstream))
        if not planning:
            defaults = gsd_defaults_file(environ)
            # A relative GSD_HOME would let a project's file pass for the user's.
            if defaults.is_absolute():
                user_files += _read_present([defaults], project, trusted=True)
            else:
                paths.insert(0, defaults)
        higher_files = _read_present(paths, project, trusted=False)
        notices += misnamed_files(project)
    else:
        higher_files = [read_file(Path(file).absolute(), project, trusted=True)]
    files = user_files + higher_files
    entries, mistakes = read_entries(
        layers(user_files, project, environ) + layers(higher_files, project, environ)
    )

    # The two groups are merged separately, so that a project's null cannot unset a user's value.
    # Nor do the nulls that GSD writes in its defaults.
    user_entries = _merge(
        entry
        for entry in entries
        if entry.file in user_files and not (entry.file.is_json and entry.value is None)
    )
    winners = user_entries | _merge(entry for entry in entries if entry.file in higher_files)
    if denied := [entry for entry in entries if entry.key == _DENY_PATHS and entry.value]:
        every_path = dict.fromkeys(path for entry in denied for path in entry.value)
        winners[_DENY_PATHS] = evolve(denied[-1], value=list(every_path))
    settings = Settings.model_validate(nest(winners.values()))
    catalog = build_catalog(settings)

    mistakes += unknown_names(winners.values(), settings, catalog)
    for mistake in mistakes:
        # A JSON file is GSD's too, so there only a mistake that would change a run is refused.
        if not mistake.entry.file.is_json or (
            matters(mistake, settings, catalog) and not _is_shadowed(mistake, winners, files)
        ):
            raise ConfigError(
                FailureKind.BAD_CONFIG, mistake.message, fix=mistake.fix, where=mistake.entry.source
            )
    require_trusted(winners, user_entries, project, environ)
    for ignored in mistakes[:_MAX_REPORTED]:
        source = ignored.entry.source
        notices.append(f"{source}: {ignored.message}, so it is ignored; {ignored.fix}")
    notices += _ineffective_settings(settings, catalog, winners)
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
        user_entries=user_entries,
    )


def _project_paths(project: Path, planning: Path | None, workstream: str | None) -> Iterator[Path]:
    if workstream:
        yield project / PLANNING / "config.json"
    if planning:
        yield planning / "config.json"
    yield project / PROJECT_FILE


def _read_present(paths: Iterable[Path], project: Path, *, trusted: bool) -> list[ConfigFile]:
    # A dangling link counts as present: skipping it would silently change models.
    return [read_file(path, project, trusted=trusted) for path in paths if os.path.lexists(path)]


def _merge(entries: Iterable[Entry]) -> dict[Key, Entry]:
    """The last entry for each key. A null removes its key, or its whole table."""
    merged: dict[Key, Entry] = {}
    for entry in entries:
        if entry.value is not None:
            merged[entry.key] = entry
        elif (unset := merged.pop(entry.key, None)) and unset.value == {}:
            size = len(entry.key)
            merged = {key: kept for key, kept in merged.items() if key[:size] != entry.key}
    return merged


def _is_shadowed(mistake: Mistake, winners: Mapping[Key, Entry], files: list[ConfigFile]) -> bool:
    """Whether a higher file sets the same key, so that the mistake has no effect."""
    winner = winners.get(mistake.entry.key)
    if not winner or winner.value == {}:
        return False
    return files.index(winner.file) > files.index(mistake.entry.file)


def _ineffective_settings(
    settings: Settings, catalog: Catalog, winners: Mapping[Key, Entry]
) -> Iterator[str]:
    """Notices about valid settings that do less than they seem to."""
    runtime = catalog.runtime
    tuned = runtime in settings.model_profile_overrides or settings.model_policy.provider
    if runtime != catalog.default_runtime and catalog.runtimes.get(runtime) == {} and not tuned:
        where = winners["runtime",].source
        yield f"{where}: runtime {runtime!r} has no tier table, so tiers give Claude's aliases"
    if notify := winners.get(("notify_command",)):
        yield f"{notify.source}: this version of modelbind does not run it"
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

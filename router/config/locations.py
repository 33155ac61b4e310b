"""Where the project, its planning directory and the user's own files are."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from receipts.records import Source
from router.config.files import read_file
from router.config.unknown_keys import suggest
from router.errors import ConfigError, FailureKind

PROJECT_FILE = "modelbind.toml"
PLANNING = ".planning"


def find_project(start: Path | str) -> Path:
    """The nearest folder upwards with modelbind.toml or .planning, else the repository's root."""
    start = Path(start).resolve()
    repository = None
    for folder in (start, *start.parents):
        if (folder / PROJECT_FILE).exists() or (folder / PLANNING).is_dir():
            return folder if repository is None or _includes(folder, repository) else repository
        # Codex's sandbox leaves empty `.git` folders behind.
        if repository is None and ((folder / ".git").is_file() or (folder / ".git/HEAD").exists()):
            repository = folder
    stores = (folder for folder in (start, *start.parents) if folder.name == ".modelbind")
    return repository or next((store.parent for store in stores), start)


def _includes(project: Path, repository: Path) -> bool:
    """Whether a repository below a project is part of it, and not an unrelated clone."""
    if (repository / ".git").is_file():  # a submodule or a worktree
        return True
    try:
        keys = read_file(project / PLANNING / "config.json", project, trusted=False).data()
        listed = keys.get("sub_repos") or keys.get("planning", {}).get("sub_repos") or ()
        return keys.get("multiRepo") is True or repository in [project / name for name in listed]
    except (ConfigError, AttributeError, TypeError):
        return False


def misnamed_files(project: Path) -> Iterator[str]:
    """A notice for each file whose name is a misspelling of modelbind.toml."""
    if not (project / PROJECT_FILE).exists():
        for path in project.glob("*[Bb][Ii][Nn][Dd].*"):
            if re.fullmatch(r"(?i)\.?model[-_]?bind\.to?ml(\.txt)?", path.name):
                yield f"{path.name} is not read; name it {PROJECT_FILE}"


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def named_path(name: str, project: Path, environ: Mapping[str, str]) -> Path:
    """The path that a config means: absolute, under `~`, or relative to the project."""
    first, _, rest = name.partition("/")
    if first == "~":
        return home(environ) / rest.lstrip("/")
    return project / (name if "\0" in name else os.path.expanduser(name))  # noqa: PTH111


def _user_folder(environ: Mapping[str, str], variable: str, default: str) -> Path:
    """modelbind's folder under an XDG base directory."""
    base = Path(environ.get(variable, ""))
    # A relative path would let a project's files pass for the user's.
    return (base if base.is_absolute() else home(environ) / default) / "modelbind"


def state_folder(environ: Mapping[str, str]) -> Path:
    return _user_folder(environ, "XDG_STATE_HOME", ".local/state")


def cache_folder(environ: Mapping[str, str]) -> Path:
    return _user_folder(environ, "XDG_CACHE_HOME", ".cache")


def user_file(environ: Mapping[str, str]) -> Path:
    return _user_folder(environ, "XDG_CONFIG_HOME", ".config") / "config.toml"


def gsd_defaults_file(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("GSD_HOME") or home(environ)) / ".gsd" / "defaults.json"


def find_planning(
    project: Path, workstream: str | None, environ: Mapping[str, str], notices: list[str]
) -> tuple[Path | None, str | None]:
    """The active planning directory, and the name of its workstream."""
    planning = project / PLANNING
    if name := environ.get("GSD_PROJECT", "").strip():
        planning = _child(planning, name, "project", Source(key="GSD_PROJECT"))
    streams = planning / "workstreams"
    for key, given in (("--ws", workstream), ("GSD_WORKSTREAM", environ.get("GSD_WORKSTREAM"))):
        if name := (given or "").strip():
            return _child(streams, name, "workstream", Source(key=key)), name
    pointer = project / PLANNING / "active-workstream"
    if pointer.is_file() and (name := read_file(pointer, project, trusted=False).text.strip()):
        where = Source(file=f"{PLANNING}/{pointer.name}")
        try:
            return _child(streams, name, "workstream", where), name
        except ConfigError as error:  # GSD leaves the pointer behind when a workstream is done
            notices.append(f"{error}; using the root configuration")
    return (planning if planning.is_dir() else None), None


def _child(parent: Path, name: str, noun: str, where: Source) -> Path:
    if re.fullmatch(r"\w[\w.-]{0,200}", name) and (parent / name).is_dir():
        return parent / name
    present = sorted(path.name for path in parent.glob("*") if path.is_dir())
    raise ConfigError(
        FailureKind(f"unknown-{noun}"),
        f"there is no {noun} {name[:80]!r}",
        where=where,
        fix=suggest(name, present) if present else f"create it under {parent}, or name none",
    )

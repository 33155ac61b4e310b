"""Splits config files into layers: their general keys, and their `[projects."PATH"]` tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from router.config.files import ConfigFile
from router.config.locations import named_path
from router.config.normalize import Entry, quoted
from router.config.settings import PROJECTS, is_full_path
from router.errors import ConfigError, FailureKind
from router.system.files import real, small_text

PARENT_PROJECT = "MODELBIND_PARENT_PROJECT"
"""Set for agents, so that a run which they start in a workspace gets their project's table."""


def layers(files: Sequence[ConfigFile], project: Path, environ: Mapping[str, str]) -> list[Entry]:
    """The tables that apply, lowest first: each file's general keys, then those for the project."""
    general: list[Entry] = []
    tables: list[Entry] = []
    for file in files:
        data = file.data()
        for name in [name for name in data if name.strip().lower() == PROJECTS]:
            entry = Entry((), data[name], file, (name,))
            if file.trusted:
                tables += _tables(entry)
                data = {key: value for key, value in data.items() if key != name}
            elif isinstance(entry.value, dict) and any(map(is_full_path, entry.value)):
                raise ConfigError(
                    FailureKind.UNTRUSTED_CONFIG,
                    f"a project's files cannot have a [{PROJECTS}] table",
                    where=entry.source,
                    fix="move it to your own modelbind/config.toml",
                )
        general.append(Entry((), data, file, ()))
    if not tables:
        return general
    named = [(real(named_path(one.spelled[1].strip(), project, environ)), one) for one in tables]
    parent = environ.get(PARENT_PROJECT)
    folders = dict.fromkeys([*(_folders(Path(parent)) if parent else ()), *_folders(project)])
    return general + [one for folder in folders for path, one in named if path == folder]


def _tables(projects: Entry) -> Iterator[Entry]:
    fix = f'write [{PROJECTS}."/path/to/project"] or [{PROJECTS}."~/project"], then its keys'
    if not isinstance(projects.value, dict):
        message = f"{quoted(projects.value)} is not a table of projects"
        raise ConfigError(FailureKind.BAD_CONFIG, message, fix=fix, where=projects.source)
    for path, keys in projects.value.items():
        table = evolve(projects, value=keys, spelled=(*projects.spelled, path))
        if not (is_full_path(path.strip()) and isinstance(keys, dict)):
            message = f"{quoted(path)} is not a project's full path with a table of keys"
            raise ConfigError(FailureKind.BAD_CONFIG, message, fix=fix, where=table.source)
        yield evolve(table, for_one_project=True)


def _folders(project: Path) -> list[Path]:
    """The paths whose tables apply to a project, the most general first.

    The folders above it in its repository count, or a new modelbind.toml in a subfolder would shed
    the user's table. So do the same folders in the checkout that its worktree was made from.
    """
    from router.system.git import find_checkout, main_checkout  # most configs have no such table

    if not (checkout := find_checkout(project)):
        return [project]
    roots = [checkout.root]
    # A `.git` file can claim any repository, so believe it only if the repository points back.
    back = small_text(checkout.git_dir / "gitdir")
    if back and real(checkout.git_dir / back) == checkout.root / ".git":
        main = main_checkout(project)
        if real(checkout.git_dir).is_relative_to(main / ".git"):
            roots.insert(0, main)
    inside = project.relative_to(checkout.root)
    return [root / folder for root in roots for folder in (*reversed(inside.parents), inside)]

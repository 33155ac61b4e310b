"""`doctor`'s checks of GSD's version and of the installed skills. They only read."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from string import Template

from attrs import frozen

from router.config.loader import Config
from router.errors import ConfigError
from router.lanes.base import Host, SkillPlaces, skill_places
from router.skills.install import Target, is_outdated
from router.skills.manifest import read_manifest
from router.skills.registration import registered
from router.skills.texts import NAMES


@frozen
class Finding:
    kind: str
    message: str
    fix: str


def findings(config: Config) -> list[Finding]:
    host = Host(cwd=config.project, environ=config.environ)
    places = skill_places(host)
    found = list(_newer_gsd(config, host, [place.shared.parent for place in places.values()]))
    for cli, place in places.items():
        shared, local = Target(cli, place, local=False), Target(cli, place, local=True)
        try:
            listed = _registered_folders(place, host)
        except (ConfigError, OSError) as error:
            found.append(Finding("unreadable-config", str(error), "correct the file"))
            listed = []
        found += [*_stale_skills(shared, host), *_stale_skills(local, host)]
        found += _stale_paths(local, listed)
        found += _duplicates(shared, listed if place.registry else [place.local])
    return found


def _newer_gsd(config: Config, host: Host, cli_homes: list[Path]) -> Iterator[Finding]:
    if config.source("catalog", "base"):
        return
    program = shutil.which("gsd-core", path=host.environ.get("PATH", ""))
    candidates = (
        *config.project.glob(".*/gsd-core"),
        config.project / "node_modules/@opengsd/gsd-core",
        *(home / "gsd-core" for home in cli_homes),
        *([Path(program)] if program else ()),
    )
    if path := next((path for path in candidates if path.exists()), None):
        message = f"GSD Core is installed ({path}), and its model ids are newer than the default's"
        yield Finding("newer-gsd", message, 'set catalog = "gsd-core" in modelbind.toml')


def _registered_folders(place: SkillPlaces, host: Host) -> list[Path]:
    if not place.registry:
        return []
    entries = registered(place.registry, place.registry_key)
    folders = []
    for entry in entries:
        path = Path(Template(entry.strip()).safe_substitute(host.environ))
        if path.is_relative_to("~"):
            folders.append(host.home / path.relative_to("~"))
        else:
            folders.append(place.registry.parent / path)
    return folders


def _stale_skills(target: Target, host: Host) -> Iterator[Finding]:
    manifest, fix = read_manifest(target.folder), f"run `modelbind skills update {target.flags}`"
    if manifest.program and not shutil.which(manifest.program, path=host.environ.get("PATH", "")):
        message = f"the skills in {target.folder} call {manifest.program}, which is not there"
        yield Finding("stale-skills", message, fix)
    elif is_outdated(target, manifest):
        yield Finding("stale-skills", f"the skills in {target.folder} are another version's", fix)


def _stale_paths(local: Target, listed: list[Path]) -> Iterator[Finding]:
    key = f"{local.registry} {'.'.join(local.places.registry_key)}"
    for path in listed:
        if not path.is_dir():
            yield Finding("stale-path", f"{key} lists {path}, which is stale", "remove that entry")
    is_listed = local.folder.resolve() in [path.resolve() for path in listed]
    if local.registry and read_manifest(local.folder).checksums and not is_listed:
        fix = f"run `modelbind skills update {local.flags}`"
        yield Finding("stale-path", f"{key} does not list {local.folder}", fix)


def _duplicates(shared: Target, others: list[Path]) -> Iterator[Finding]:
    folders = dict.fromkeys(folder.resolve() for folder in (shared.folder, *others))
    places: dict[tuple[str, ...], list[str]] = {}
    for name in NAMES:
        holders = tuple(str(one) for one in folders if (one / name / "SKILL.md").exists())
        if len(holders) > 1:
            places.setdefault(holders, []).append(name)
    for holders, names in places.items():
        yield Finding(
            "duplicate-skill",
            f"{shared.cli} finds {', '.join(names)} more than once: in {' and '.join(holders)}",
            f"keep one: `modelbind skills uninstall --{shared.cli}` with --global or --local",
        )

"""Decide where an agent, or a command that runs its code, may write, and what enforces that."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from receipts.storage.job_log import in_ci
from router.config.loader import Config
from router.config.locations import cache_folder, home, state_folder, user_file
from router.errors import FailureKind, UnavailableError
from router.lanes.registry import CLIS
from router.system import gnupg
from router.system.confinement import Area, find_confiner
from router.system.files import real
from router.system.git import checkout_root, git_dirs

INHERITED = "MODELBIND_CONFINED"
"""Tells a nested run which mechanism confines it."""
UNCONFINED = "unconfined"
HOW_TO_WIDEN = "add the folder to `writable` in your own modelbind config, or set `confine = false`"

# Under the home folder: the variable that moves the cache, and the program that fills it.
_CACHES = {
    ".cache": ("XDG_CACHE_HOME", ""),
    ".cache/pip": ("PIP_CACHE_DIR", ""),
    ".cache/uv": ("UV_CACHE_DIR", ""),
    ".local/share/uv/python": ("UV_PYTHON_INSTALL_DIR", "uv"),
    ".npm": ("npm_config_cache", "npm"),
    ".local/share/pnpm/store": ("", "pnpm"),
    ".yarn/berry": ("", "yarn"),
    ".bun/install/cache": ("BUN_INSTALL_CACHE_DIR", "bun"),
    "go/pkg/mod": ("GOMODCACHE", "go"),
    "go/pkg/sumdb": ("", "go"),
    ".m2/repository": ("", "mvn"),
    ".gradle": ("GRADLE_USER_HOME", "gradle"),
    ".nuget/packages": ("NUGET_PACKAGES", "dotnet"),
    "Library/Caches": ("", ""),
    "Library/pnpm/store": ("", ""),
    "Library/Keychains": ("", ""),
    "Library/Developer/Xcode/DerivedData": ("", "xcodebuild"),
}
# Not all of CARGO_HOME, which also holds programs and settings.
_CARGO_CACHES = ("registry", "git")
_CLOUD_LOGINS = (".aws/sso/cache", ".aws/cli/cache", ".config/gcloud", ".azure")
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


@frozen(kw_only=True)
class Confinement:
    """What to put before a command, and in its environment, to confine it."""

    name: str = UNCONFINED
    """The mechanism, as receipts give it."""
    prefix: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    is_the_clis: bool = False
    """The CLI confines its own commands, so it needs no prefix."""


def area_of(
    config: Config, workspace: Path, *, read_only: bool = False, is_task: bool = False
) -> Area:
    """The area for work in the checkout that holds `workspace`. This creates nothing."""
    environ, users = config.environ, _root_of(config.project, config.environ)
    root, allowed = _root_of(workspace, environ), writable_folders(config)
    git_folders = git_dirs(root)
    own = [root, *git_folders, *allowed]
    kept = [config.project / ".modelbind", user_file(environ).parent]
    # These make git run programs, and here they belong to another checkout or to the user.
    if git_folders[1:] or (git_folders and is_task and root == users):
        kept += git_folders[-1] / "hooks", git_folders[-1] / "config"
    temporary = _resolved(map(Path, _temporary_folders(environ)))
    private = (home(environ), users, root, state_folder(environ))
    return Area(
        own=() if read_only else _resolved(own),
        shared=_resolved((*temporary, *(path for path, _ in _caches(environ)))),
        private=_resolved(_entry_in(temporary, real(path)) for path in private),
        read_only=tuple(path for path in _resolved(kept) if path not in allowed),
    )


def writable_folders(config: Config) -> tuple[Path, ...]:
    named = config.settings.writable
    return _resolved(home(config.environ) / path.removeprefix("~/") for path in named)


def with_cli_state(area: Area, environ: Mapping[str, str], *more: Path, on_cloud: bool) -> Area:
    """Add what a CLI itself writes to. Every CLI's state is there, for nested runs."""
    states = {it.state.folder(environ): it.state for it in CLIS.values() if it.state}
    logins = (home(environ) / name for name in _CLOUD_LOGINS if on_cloud)
    own = (*area.own, *states, *logins, state_folder(environ) / "lanes", *more)
    settings = (folder / name for folder, state in states.items() for name in state.settings)
    return evolve(area, own=_resolved(own), read_only=_resolved((*area.read_only, *settings)))


def confine(config: Config, area: Area, *, prepare: bool = True) -> Confinement:
    """Probe for a mechanism, and with `prepare` make its folders. Raises if one is lacking."""
    environ = config.environ
    if not config.settings.confine:
        return Confinement()
    if not (confiner := find_confiner(environ)):
        return _without_a_mechanism(environ)
    if prepare:
        prepare_outside(config)
    env: dict[str, str] = {INHERITED: confiner.name}
    temporary = real(Path(environ.get("TMPDIR") or "/tmp"))
    if not confiner.makes_exceptions and temporary not in area.without_exceptions():
        env["TMPDIR"] = str(cache_folder(environ) / "tmp")
    if prepare and confiner.name == "landlock" and gnupg.signs_commits(config.project, environ):
        env |= gnupg.without_locks(cache_folder(environ), config.project, environ)
    return Confinement(name=confiner.name, prefix=tuple(confiner.wrap(area)), env=env)


def prepare_outside(config: Config) -> None:
    """Do what a confined process needs, and could not do for itself."""
    _make_caches(config.environ)
    if gnupg.signs_commits(config.project, config.environ):
        gnupg.start_agent(config.environ)


def _make_caches(environ: Mapping[str, str]) -> None:
    """A folder can be granted only if it exists, so make those of the installed programs."""
    # The last is for where TMPDIR holds the user's home or checkout, and so cannot be granted.
    for path, program in (*_caches(environ), (cache_folder(environ) / "tmp", "sh")):
        if program and not path.exists() and shutil.which(program, path=environ.get("PATH")):
            with suppress(OSError):
                path.mkdir(parents=True)


def _root_of(folder: Path, environ: Mapping[str, str]) -> Path:
    """The top of its checkout, unless that is a repository of the whole home folder."""
    root = checkout_root(real(folder))
    return real(folder) if real(home(environ)).is_relative_to(root) else root


def _without_a_mechanism(environ: Mapping[str, str]) -> Confinement:
    if outer := environ.get(INHERITED):  # Seatbelt does not nest
        return Confinement(name=outer)
    if (
        in_ci(environ)
        or environ.get("container")
        or any(Path(it).exists() for it in _CONTAINER_MARKS)
    ):
        return Confinement()
    raise UnavailableError(
        FailureKind.NO_CONFINEMENT,
        "nothing here can keep an agent's writes inside its workspace",
        fix="install bubblewrap, or use Linux 5.19 or later with Landlock; to run unconfined, "
        "set `confine = false` in your own modelbind config",
    )


def _caches(environ: Mapping[str, str]) -> Iterator[tuple[Path, str]]:
    for name, (variable, program) in _CACHES.items():
        yield Path(environ.get(variable) or home(environ) / name), program
    for name in _CARGO_CACHES:
        yield Path(environ.get("CARGO_HOME") or home(environ) / ".cargo", name), "cargo"


def _temporary_folders(environ: Mapping[str, str]) -> Iterator[str]:
    named = (environ.get("TMPDIR") or tempfile.gettempdir(), environ.get("XDG_RUNTIME_DIR"))
    return filter(None, (*named, "/tmp", "/var/tmp", "/private/var/folders"))


def _entry_in(temporary: Iterable[Path], path: Path) -> Path:
    """For `/tmp/work/project`, that is `/tmp/work`: its neighbours are not temporary either."""
    holders = [folder for folder in temporary if folder in path.parents]
    if not holders:
        return path
    innermost = max(holders, key=lambda folder: len(folder.parts))
    return innermost / path.relative_to(innermost).parts[0]


def _resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(map(real, paths)))

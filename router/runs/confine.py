"""Decide where an agent, or a command that runs its code, may write, and what enforces that."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attrs import evolve, frozen

from receipts.storage.job_log import in_ci
from router.config.loader import Config
from router.config.locations import home, named_path, state_folder, user_file
from router.errors import FailureKind, UnavailableError, UsageError
from router.lanes.registry import CLIS
from router.runs import caches
from router.system import gnupg
from router.system.confinement import HOW_TO_WIDEN as HOW_TO_WIDEN
from router.system.confinement import INHERITED, Area, find_confiner, refuses_writes
from router.system.files import real
from router.system.git import checkout_root, git_dirs

UNCONFINED = "unconfined"

# As each mechanism's errors are worded. Node gives the code, and a mount point is "busy".
_REFUSALS = {
    "bubblewrap": "read-only file system|EROFS|resource busy",
    "landlock": "permission denied|EACCES",
    "seatbelt": "operation not permitted|EPERM",
}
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
    root, git_folders = _workspace(workspace, environ)
    allowed = writable_folders(config)
    own = [root, *git_folders, *allowed]
    kept = [config.project / ".modelbind", user_file(environ).parent]
    private = [home(environ), users, root, state_folder(environ)]
    if is_task and root == users and git_folders:  # these make the user's git run programs
        kept += git_folders[-1] / "hooks", git_folders[-1] / "config"
    elif git_folders[1:]:  # not its config, which Husky writes to on each install
        kept.append(git_folders[-1] / "hooks")
    if root != users:
        private += _virtual_environments(environ)
    temporary = _resolved(map(Path, _temporary_folders(environ)))
    shut = _resolved(private)
    return Area(
        own=() if read_only else _resolved(own),
        shared=(*temporary, *caches.cache_folders(environ)),
        private=(*shut, *(_entry_in(temporary, path) for path in shut)),
        read_only=tuple(path for path in _resolved(kept) if path not in allowed),
    )


def writable_folders(config: Config) -> tuple[Path, ...]:
    named = config.settings.writable
    return _resolved(named_path(name, config.project, config.environ) for name in named)


def with_cli_state(area: Area, environ: Mapping[str, str], *more: Path, on_cloud: bool) -> Area:
    """Add what a CLI itself writes to. Every CLI's state is there, for nested runs."""
    states = {it.state.folder(environ): it.state for it in CLIS.values() if it.state}
    logins = (home(environ) / name for name in _CLOUD_LOGINS if on_cloud)
    # As shared folders, since a checkout may lie in one: codex keeps its worktrees there.
    shared = (*area.shared, *(state.root(environ) for state in states.values()), *logins)
    own = (*area.own, state_folder(environ) / "lanes", *more)
    settings = (folder / name for folder, state in states.items() for name in state.settings)
    return evolve(
        area,
        own=_resolved(own),
        shared=_resolved(shared),
        read_only=_resolved((*area.read_only, *settings)),
    )


def confine(config: Config, area: Area, *, prepare: bool = True) -> Confinement:
    """Probe for a mechanism, and with `prepare` make its folders. Raises if one is lacking."""
    environ = config.environ
    if not config.settings.confine:
        return Confinement()
    if not (confiner := find_confiner(environ)):
        return _without_a_mechanism(environ)
    env = variables_for(confiner.name, config, prepare=prepare)
    temporary = real(Path(environ.get("TMPDIR") or "/tmp"))
    if not (confiner.makes_exceptions or area.grants_whole(temporary)):
        env["TMPDIR"] = str(caches.temporary_folder(environ))
    return Confinement(name=confiner.name, prefix=tuple(confiner.wrap(area)), env=env)


def variables_for(mechanism: str, config: Config, *, prepare: bool) -> dict[str, str]:
    """A confined process's variables. `prepare` also does what it could not do for itself."""
    project, environ = config.project, config.environ
    if prepare:
        caches.make_cache_folders(environ)
    variables = {INHERITED: mechanism, **caches.cache_variables(project, environ)}
    if prepare and gnupg.signs_commits(project, environ):
        gnupg.start_agent(environ)
        if mechanism == "landlock":
            variables |= gnupg.without_locks(shut_cache(environ), project, environ)
    return variables


def shut_cache(environ: Mapping[str, str]) -> Path:
    """The folder for what later runs execute or believe. Agents can write to the usual cache."""
    return state_folder(environ) / "cache"


def shows_refused_write(output: str, mechanism: str | None = None) -> bool:
    """Whether output tells of a write that this mechanism refused, or with None, any mechanism."""
    mounts = _REFUSALS["bubblewrap"]  # a CLI's own sandbox is of that kind
    words = _REFUSALS.get(mechanism, mounts) if mechanism else "|".join(_REFUSALS.values())
    return bool(re.search(rf"\b({words})\b", output, re.IGNORECASE))


def _workspace(folder: Path, environ: Mapping[str, str]) -> tuple[Path, tuple[Path, ...]]:
    """The root of the workspace that holds `folder`, and its git folders."""
    clones, folder = real(state_folder(environ) / "worktrees"), real(folder)
    if not folder.is_relative_to(clones):
        root = _root_of(folder, environ)
        return root, git_dirs(root)
    # A task's is known by its place: an agent may have pointed its `.git` at another repository.
    root = clones.joinpath(*folder.relative_to(clones).parts[:3])
    return root, tuple(it for it in git_dirs(root)[:1] if real(it).is_relative_to(root))


def _virtual_environments(environ: Mapping[str, str]) -> list[Path]:
    """Those on PATH. Poetry keeps them among the caches."""
    folders = (Path(entry).parent for entry in environ.get("PATH", "").split(os.pathsep) if entry)
    return [folder for folder in folders if os.path.exists(folder / "pyvenv.cfg")]  # noqa: PTH110


def require_a_workspace(config: Config, area: Area) -> None:
    """Refuse a run in the home folder itself, where confinement would protect nothing."""
    folder = real(home(config.environ))
    is_open = folder in area.own and folder not in writable_folders(config)
    if is_open and not _is_disposable(config.environ):
        raise UsageError(
            FailureKind.NO_CONFINEMENT,
            "the agent's workspace would be your whole home folder",
            fix="start it in a project's folder, or pass --access read-only or --no-confine",
        )


def _is_disposable(environ: Mapping[str, str]) -> bool:
    marks = (Path(mark).exists() for mark in _CONTAINER_MARKS)
    return bool(in_ci(environ) or environ.get("container") or any(marks))


def _root_of(folder: Path, environ: Mapping[str, str]) -> Path:
    """The top of its checkout, unless that is a repository of the whole home folder."""
    root = checkout_root(real(folder))
    return real(folder) if real(home(environ)).is_relative_to(root) else root


def _without_a_mechanism(environ: Mapping[str, str]) -> Confinement:
    # Seatbelt does not nest. The variable alone shows nothing: a shell can outlive its run.
    if (outer := environ.get(INHERITED)) in (*_REFUSALS, *CLIS) and refuses_writes(home(environ)):
        return Confinement(name=str(outer))
    if _is_disposable(environ):
        return Confinement()
    raise UnavailableError(
        FailureKind.NO_CONFINEMENT,
        "nothing here can keep an agent's writes inside its workspace",
        fix="install bubblewrap, or use Linux 5.19 or later with Landlock; to run unconfined, "
        "set `confine = false` in your own modelbind config",
    )


def _temporary_folders(environ: Mapping[str, str]) -> Iterator[str]:
    named = (environ.get("TMPDIR") or tempfile.gettempdir(), environ.get("XDG_RUNTIME_DIR"))
    return filter(None, (*named, "/tmp", "/var/tmp", "/private/var/folders"))


def _entry_in(temporary: Iterable[Path], path: Path) -> Path:
    """For `/tmp/work/project`, that is `/tmp/work`: its neighbours are not temporary either."""
    parents = set(path.parents)
    holders = [folder for folder in temporary if folder in parents]
    if not holders:
        return path
    innermost = max(holders, key=lambda folder: len(folder.parts))
    return innermost / path.relative_to(innermost).parts[0]


def _resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(map(real, paths)))

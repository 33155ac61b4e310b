"""A temporary HOME for `--sandbox`, with a check that the real one's service units are intact.

Starting a Hermes gateway rewrites its systemd unit under HOME, wherever HERMES_HOME points.
This redirects default locations; it is no security boundary.
"""

import hashlib
import os
import pwd
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from router.errors import ConfigError, Exit, FailureKind, ModelbindError
from router.system.files import real

FOLDERS = {
    "HOME": "home",
    "HERMES_HOME": "hermes",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_CACHE_HOME": "cache",
    "XDG_STATE_HOME": "state",
}
WATCH_VARIABLE = "MODELBIND_SANDBOX_WATCH_HOMES"
_UNITS = (".config/systemd/user", "Library/LaunchAgents")
_PREFIX = "modelbind-sandbox-"


class TripwireError(ModelbindError):
    exit_code = Exit.TRIPWIRE


@contextmanager
def temp_home(environ: Mapping[str, str], root: Path | None = None) -> Iterator[dict[str, str]]:
    """Yield `environ` with its homes moved under `root`, or under a folder that is then removed.

    Raises ConfigError before anything is created if the root is unsafe, and TripwireError on
    leaving, however that came about, if a real home's units have changed.
    """
    homes = _real_homes(environ)
    units = {real(home / folder) for home in homes for folder in _UNITS}
    if config_home := environ.get("XDG_CONFIG_HOME"):
        units.add(real(Path(config_home, "systemd/user")))
    with ExitStack() as stack:
        if root is None:
            _require_safe_root(real(Path(tempfile.gettempdir(), _PREFIX)), homes, units)
            folder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            root = real(Path(stack.enter_context(folder)))
        else:
            root = real(root)
            _require_safe_root(root, homes, units)
        _create(root)
        before = _fingerprints(units)
        try:
            yield _environment(environ, root)
        finally:
            _compare(before, _fingerprints(units))


def root_of(sandboxed: Mapping[str, str]) -> Path:
    """The folder that holds all the homes of an environment that `temp_home` gave."""
    return Path(sandboxed["HOME"]).parent


def _environment(environ: Mapping[str, str], root: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in environ.items() if name != "XDG_RUNTIME_DIR"},
        **{name: str(root / folder) for name, folder in FOLDERS.items()},
        "DBUS_SESSION_BUS_ADDRESS": "unix:path=/dev/null",  # no way to the service manager
    }


def _real_homes(environ: Mapping[str, str]) -> set[Path]:
    homes = [environ.get("HOME"), *environ.get(WATCH_VARIABLE, "").split(os.pathsep)]
    with suppress(KeyError):  # a container may run under an id that has no account
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    return {real(Path(home)) for home in homes if home}


def _unsafe(problem: str) -> ConfigError:
    return ConfigError(
        FailureKind.UNSAFE_SANDBOX_ROOT,
        f"unsafe sandbox root: {problem}",
        fix="give --root a new, empty folder, or leave it out for a temporary one",
    )


def _require_safe_root(root: Path, homes: set[Path], units: set[Path]) -> None:
    for home in homes:
        if home.is_relative_to(root):
            raise _unsafe(f"{root} is or holds the real home {home}")
    own_units = [root / "config/systemd/user", *(root / "home" / folder for folder in _UNITS)]
    folders = (root / folder for folder in FOLDERS.values())
    for path in (root, *folders, *own_units):
        _require_inside(path, root, units)
    real_files = [path for folder in units for path in _tree(folder) if path.is_file()]
    for folder in own_units:
        for path in _tree(folder):
            _require_inside(path, root, units)
            if path.is_file() and any(map(path.samefile, real_files)):  # as `cp -al` leaves it
                raise _unsafe(f"{path} is a hard link to a real unit")


def _require_inside(path: Path, root: Path, units: set[Path]) -> None:
    target = real(path)
    if not target.is_relative_to(root):
        raise _unsafe(f"{path} leads outside the root, to {target}")
    for unit_folder in units:
        if target.is_relative_to(unit_folder):
            raise _unsafe(f"{path} leads into the real unit directory {unit_folder}")


def _create(root: Path) -> None:
    try:
        for folder in (root, *(real(root / name) for name in FOLDERS.values())):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unsafe(f"cannot make the folder {error.filename}: {error.strerror}") from error


def _tree(top: Path) -> Iterator[Path]:
    """Every entry under `top`, through links. Each is yielded before it is entered."""
    pending, entered = [top], set()
    while pending:
        folder = pending.pop()
        if (target := real(folder)) in entered:
            continue
        entered.add(target)
        with suppress(OSError):  # not a folder, or not there
            for entry in sorted(folder.iterdir()):
                yield entry
                pending.append(entry)


def _fingerprints(units: set[Path]) -> dict[Path, tuple[object, ...]]:
    return {path: _fingerprint(path) for folder in units for path in _tree(folder)}


def _fingerprint(path: Path) -> tuple[object, ...]:
    link = mode = digest = None
    with suppress(OSError):
        link = path.readlink() if path.is_symlink() else None
        mode = path.stat().st_mode
        digest = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None
    return link, mode, digest


def _compare(before: Mapping[Path, object], after: Mapping[Path, object]) -> None:
    changes = [
        f"{'added' if path not in before else 'changed' if path in after else 'removed'} {path}"
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
    ]
    if changes:
        raise TripwireError(
            FailureKind.SANDBOX_TRIPWIRE,
            f"a real home's service units were touched during the run: {', '.join(changes)}",
            fix="inspect and restore them; the sandbox detects this but cannot undo it",
        )

"""Have the operating system keep a process's writes inside an area. Reads and network stay open.

A mechanism is trusted only after a probe: a forbidden write must fail, and an allowed one work.
"""

import errno
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from attrs import frozen

Mechanism = Literal["bubblewrap", "landlock", "seatbelt"]
Wrap = Callable[["Area"], Sequence[str]]
"""Gives the arguments that start a command inside an area."""

INHERITED = "MODELBIND_CONFINED"
"""Tells a nested run which mechanism confines it."""
HOW_TO_WIDEN = "add the folder to `writable` in your own modelbind config, or set `confine = false`"

_LANDLOCK = Path(__file__).with_name("landlock.py")
_SEATBELT = "/usr/bin/sandbox-exec"
_PROBE_SECONDS = 30


@frozen(kw_only=True)
class Area:
    """Where a process may write. All paths are resolved, and the deepest rule wins."""

    own: tuple[Path, ...]
    """The workspace, and whatever else the process is given."""
    shared: tuple[Path, ...] = ()
    """Folders that anyone may use, such as `/tmp`."""
    private: tuple[Path, ...] = ()
    """Never writable by way of `shared`: a home or a checkout that lies in `/tmp`."""
    read_only: tuple[Path, ...] = ()
    """Exceptions within `own`. Landlock cannot make them, since its rules only add."""

    def rules(self) -> dict[Path, bool]:
        """Whether each path is writable, the shallowest first."""
        rules = dict.fromkeys(self.shared, True) | dict.fromkeys(self._exposed(), False)
        rules |= dict.fromkeys(self.own, True) | dict.fromkeys(self.read_only, False)
        return dict(sorted(rules.items(), key=lambda rule: len(rule[0].parts)))

    def without_exceptions(self) -> list[Path]:
        """What can be granted whole: `own`, and the parts of `shared` that hold nothing private."""
        exposed = self._exposed()
        return [*self.own, *(part for folder in self.shared for part in _around(exposed, folder))]

    def grants_whole(self, folder: Path) -> bool:
        """Whether `without_exceptions` has this folder."""
        holds_private = any(_is_under(path, [folder]) for path in self._exposed())
        return folder in self.own or (folder in self.shared and not holds_private)

    def folders(self) -> tuple[Path, ...]:
        """The writable folders that exist."""
        return tuple(path for path, allowed in self.rules().items() if allowed and path.exists())

    def allows(self, path: Path) -> bool:
        found = [writable for folder, writable in self.rules().items() if _is_under(path, [folder])]
        return bool(found) and found[-1]

    def _exposed(self) -> list[Path]:
        """The private paths that `shared` alone would open."""
        in_shared = (path for path in dict.fromkeys(self.private) if _is_under(path, self.shared))
        return [path for path in in_shared if not _is_under(path, self.own)]


@frozen
class Confiner:
    """A mechanism that has passed the probe."""

    name: Mechanism
    wrap: Wrap

    @property
    def makes_exceptions(self) -> bool:
        return self.name != "landlock"


def find_confiner(environ: Mapping[str, str]) -> Confiner | None:
    """The best mechanism that works here, or None."""
    return _first_that_works(shutil.which("bwrap", path=environ.get("PATH")))


@cache
def _first_that_works(bwrap: str | None) -> Confiner | None:
    candidates = [Confiner("landlock", _landlock)]
    if sys.platform == "darwin":
        candidates = [Confiner("seatbelt", _seatbelt)]
    elif bwrap:
        candidates.insert(0, Confiner("bubblewrap", lambda area: _bubblewrap(bwrap, area)))
    return next((it for it in candidates if passes_probe(it.wrap)), None)


def passes_probe(wrap: Wrap, environ: Mapping[str, str] | None = None) -> bool:
    with tempfile.TemporaryDirectory(prefix="modelbind-") as name:
        inside, outside = Path(name).resolve() / "inside", Path(name).resolve() / "outside"
        inside.mkdir()
        write = ("/bin/sh", "-c", 'echo > "$0"; echo > "$1"', str(inside / "file"), str(outside))
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                [*wrap(Area(own=(inside,))), *write],
                cwd=inside,
                env=environ or {},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        return (inside / "file").exists() and not outside.exists()


def refuses_writes(folder: Path) -> bool:
    """Whether this process is confined: it is kept from a folder that its user may write to."""
    with suppress(OSError):
        found = folder.stat()
        if found.st_uid == os.geteuid() and found.st_mode & stat.S_IWUSR:
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    return False


def _bubblewrap(program: str, area: Area) -> list[str]:
    system = ("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc")
    binds = [
        word
        for path, writable in area.rules().items()
        for word in ("--bind-try" if writable else "--ro-bind-try", str(path), str(path))
    ]
    # With that capability, root could mount it all writable again.
    return [program, *system, *binds, "--cap-drop", "CAP_SYS_ADMIN", "--"]


def _landlock(area: Area) -> list[str]:
    writable = ("/dev", "/proc", *map(str, area.without_exceptions()))
    return [sys.executable, "-I", "-S", str(_LANDLOCK), *writable, "--"]


def _seatbelt(area: Area) -> list[str]:
    """Written from Apple's profile language as other tools use it, and never run."""
    rules = (
        f"({'allow' if writable else 'deny'} file-write* "
        f"(subpath {json.dumps(str(path), ensure_ascii=False)}))"
        for path, writable in {Path("/dev"): True, **area.rules()}.items()
    )
    return [_SEATBELT, "-p", "".join(("(version 1)(allow default)(deny file-write*)", *rules))]


def _around(private: list[Path], folder: Path) -> list[Path]:
    """The folder or, if it holds something private, all that is beside the way to that."""
    if not any(_is_under(path, [folder]) for path in private):
        return [folder]
    # The sticky bit marks one such as `/tmp`, which may hold too many entries to name.
    if folder in private or not folder.is_dir() or folder.stat().st_mode & stat.S_ISVTX:
        return []
    entries = (entry for entry in folder.iterdir() if not entry.is_symlink())
    return [part for entry in entries for part in _around(private, entry)]


def _is_under(path: Path, folders: Iterable[Path]) -> bool:
    """Compared as text: `Path.is_relative_to` took most of the time of confining a command."""
    return f"{path}/".startswith(tuple(f"{str(folder).rstrip('/')}/" for folder in folders))

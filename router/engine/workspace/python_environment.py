"""Give a workspace a Python environment of its own, in place of the user's active one.

It can import all that the user's can, but the project's code comes from the workspace, and what is
installed goes there. The user's stays on PATH behind it, since it may also hold Node or a CLI.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attrs import frozen

from router.engine.workspace.layout import Layout
from router.engine.workspace.packages import INSTALLABLE, folders_on_disk
from router.errors import FailureKind, ModelbindError
from router.lanes.registry import CLIS
from router.system.files import real, small_text
from router.system.git import checkout_root, main_checkout

# Inside `.git`, where no commit, `git clean` or search for tests will find it.
_OWN = ".git/venv"
# Installers take their target from these.
_POINTERS = ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "UV_PROJECT_ENVIRONMENT")
# These must not run on packages that an agent installed.
_LEFT_ALONE = (*CLIS, "modelbind")
# Python reads these files in order of name, and the workspace's own installs must come first.
_LINK_FILE = "~users-packages.pth"
_IMPORT_HOOKS = "~users-import-hooks"
# How the `.pth` file of an old namespace package asks which folder it is in.
_OWN_FOLDER = "sys._getframe(1).f_locals['sitedir']"


@frozen
class _Move:
    """Turns paths in the user's checkout into the same paths in a clone."""

    checkout: Path
    clone: Path
    environment: Path | None
    """The user's, which may lie in the checkout, and stays where it is."""

    def path(self, path: Path) -> Path:
        found = real(path)
        if self.environment and found.is_relative_to(self.environment):
            return path
        # In a linked worktree, the install may have been made from the main checkout.
        for root in (self.checkout, main_checkout(self.checkout)):
            if found.is_relative_to(root) and not found.is_relative_to(self.clone):
                return self.clone / found.relative_to(root)
        return path

    def source(self, code: str) -> str:
        """Python code, with the paths in its strings moved."""

        def moved(string: re.Match[str]) -> str:
            path = Path(string[2])
            return string[0] if self.path(path) == path else ascii(str(self.path(path)))

        return re.sub(r"""(['"])(/[^\n'"]+)\1""", moved, code)


def make(environ: Mapping[str, str], checkout: Path, root: Path) -> None:
    """Make the environment of `checkout`'s clone at `root`, if the user has one active."""
    users, own = _active(environ), root / _OWN
    if not users or any(own.glob(f"lib/*/site-packages/{_LINK_FILE}")):
        return
    command = (users / "bin/python3", "-I", "-m", "venv", "--without-pip", own)
    done = subprocess.run(command, env=environ, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelbindError(
            FailureKind.SETUP,
            f"{users} cannot make a virtual environment for the workspace: {done.stderr.strip()}",
            fix="deactivate it, and run the command again",
        )
    for script in filter(_is_python_script, (users / "bin").iterdir()):
        if not (wrapper := own / "bin" / script.name).exists():
            start = shlex.join([str(own / "bin/python3"), str(script)])
            wrapper.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
            wrapper.chmod(0o755)
    for packages in own.glob("lib/*/site-packages"):
        _link(users / packages.relative_to(own), packages, _Move(checkout, root, users))


def _link(theirs: Path, ours: Path, move: _Move) -> None:
    """Make the packages in `theirs` importable, with each editable install led to the clone.

    Such an install is a folder in a `.pth` file, or a module that a `.pth` file imports.
    """
    hooks = ours / _IMPORT_HOOKS
    hooks.mkdir(exist_ok=True)
    for module in theirs.glob("_*.py"):
        if (moved := move.source(code := small_text(module))) != code:
            (hooks / module.name).write_text(moved, encoding="utf-8")
    for file in theirs.glob("[!.]*.pth"):
        source = small_text(file).replace(_OWN_FOLDER, ascii(str(theirs)))
        lines = (
            move.source(line) if re.match(r"import\s", line) else str(move.path(theirs / line))
            for line in map(str.rstrip, source.splitlines())
            if line and not line.startswith("#")
        )
        (ours / f"~users~{file.name}").write_bytes(os.fsencode("\n".join(lines)))
    (ours / _LINK_FILE).write_bytes(os.fsencode(f"{hooks}\n{theirs}\n"))


def activated(environ: Mapping[str, str], layout: Layout, root: Path) -> Mapping[str, str]:
    """`environ` for the clone at `root`. An environment that set-up made there comes first."""
    project, users = layout.project_in(root), _active(environ)
    places = [project / ".venv"]
    if users and users.is_relative_to(layout.root):
        places.append(root / users.relative_to(layout.root))
    # Not as deep as packages are looked for, since every git command in a clone comes by here.
    places += (folder / ".venv" for folder in folders_on_disk(project, depth=2))
    own = {name: value for name, value in environ.items() if name not in _POINTERS}
    if entries := own.get("PYTHONPATH"):
        move = _Move(layout.root, root, users)
        moved = (move.path(Path(it)) if it[:1] == "/" else it for it in entries.split(os.pathsep))
        own["PYTHONPATH"] = os.pathsep.join(map(str, moved))
    return _with_venvs(_with_venvs(own, _existing([root / _OWN])), _existing(places))


def for_tests(environ: Mapping[str, str], root: Path) -> Mapping[str, str]:
    """`environ` for a command in `root`, in which Python imports this checkout's own code.

    Agents do not get this: a CLI written in Python would import the project's modules in place of
    its own.
    """
    top, below = checkout_root(root), folders_on_disk(root)
    above = [folder for folder in root.parents if folder.is_relative_to(top)]
    venvs = _existing(folder / ".venv" for folder in (root, *above, *below))
    environ = _with_venvs(environ, venvs)
    if len(venvs) > 1:  # so that `cd backend && pytest` finds the one in `backend`
        environ = _prepended(environ, "PATH", [Path(".venv/bin")])
    if any((venv / "bin/pytest").exists() for venv in venvs):
        return environ
    # Python or pytest may be the user's own, with an editable install that leads to their checkout.
    others = [] if venvs[:1] == [root / ".venv"] else [*below, *folders_on_disk(top)]
    packages = [root] if (root / "requirements.txt").is_file() else []
    packages = list(dict.fromkeys([*packages, *filter(_is_installable, [root, *others])]))
    # Two packages may have a module of the same name, so the current folder's comes first.
    here = [Path("src"), Path()] if len(packages) > 1 else []
    return _prepended(environ, "PYTHONPATH", [*here, *_source_folders(packages)])


def _is_installable(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in INSTALLABLE)  # noqa: PTH113


def _source_folders(packages: Iterable[Path]) -> Iterator[Path]:
    for folder in packages:
        if (folder / "src").is_dir() and not (folder / "src/__init__.py").exists():
            yield folder / "src"
        yield folder


def _existing(venvs: Iterable[Path]) -> list[Path]:
    # os.path, because Path raises on a folder that is closed.
    return [venv for venv in dict.fromkeys(venvs) if os.path.isdir(venv / "bin")]  # noqa: PTH112


def _with_venvs(environ: Mapping[str, str], venvs: list[Path]) -> Mapping[str, str]:
    """`environ` with these virtual environments on PATH, the first of them first."""
    if not venvs:
        return environ
    found = _prepended(environ, "PATH", [venv / "bin" for venv in venvs])
    found["VIRTUAL_ENV"] = str(venvs[0])
    if len(venvs) > 1:  # uv and Poetry then take the one of the folder that they run in
        del found["VIRTUAL_ENV"]
    return found


def _prepended(environ: Mapping[str, str], name: str, folders: list[Path]) -> dict[str, str]:
    entries = filter(None, (*map(str, folders), environ.get(name)))
    return {**environ, name: os.pathsep.join(entries)} if folders else dict(environ)


def _active(environ: Mapping[str, str]) -> Path | None:
    """The virtual or conda environment whose Python is first on PATH."""
    if not (python := shutil.which("python3", path=environ.get("PATH"))):
        return None
    folder = real(Path(python).parent).parent
    return folder if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists() else None


def _is_python_script(file: Path) -> bool:
    if file.name in _LEFT_ALONE or not file.is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as content:
        first, second = content.readline(1024), content.readline(1024)
    # For a long path, installers start Python from a second line that a shell reads.
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))

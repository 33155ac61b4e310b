"""Give a workspace a Python environment of its own, in place of the user's active one.

It can import all that the user's can, and what is installed goes into the workspace. The user's
stays on PATH behind it, since it may also hold Node or an agent's CLI.
"""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from router.engine.workspace.layout import Layout
from router.errors import FailureKind, ModelbindError
from router.lanes.registry import CLIS
from router.system.files import real

# Inside `.git`, where no commit, `git clean` or search for tests will find it.
_OWN = ".git/venv"
# Installers take their target from these.
_POINTERS = ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "UV_PROJECT_ENVIRONMENT")
# These must not run on packages that an agent installed.
_LEFT_ALONE = (*CLIS, "modelbind")
# Python reads these files in order of name, and the workspace's own installs must come first.
_LINK_FILE = "~users-packages.pth"


def make(environ: Mapping[str, str], root: Path) -> None:
    """Make the environment of the clone at `root`, if the user has one active."""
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
        theirs = str(users / packages.relative_to(own))
        (packages / _LINK_FILE).write_text(f"import site; site.addsitedir({theirs!a})\n")


def activated(environ: Mapping[str, str], layout: Layout, root: Path) -> Mapping[str, str]:
    """`environ` for the clone at `root`. An environment that set-up made there comes first."""
    places, users = [root / _OWN], _active(environ)
    if users and users.is_relative_to(layout.root):
        places.append(root / users.relative_to(layout.root))
    environ = {name: value for name, value in environ.items() if name not in _POINTERS}
    for venv in (*places, layout.project_in(root) / ".venv"):
        environ = with_venv(environ, venv)
    return environ


def with_venv(environ: Mapping[str, str], venv: Path) -> Mapping[str, str]:
    """`environ` with that virtual environment in use, if it exists."""
    if not (venv / "bin").is_dir():
        return environ
    return prepended(environ, "PATH", venv / "bin") | {"VIRTUAL_ENV": str(venv)}


def prepended(environ: Mapping[str, str], name: str, folder: Path) -> dict[str, str]:
    return {**environ, name: os.pathsep.join(filter(None, (str(folder), environ.get(name))))}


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

"""How to set up, build and test a project: from the config, else from its files."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from attrs import frozen

from router.config.loader import Config
from router.engine.workspace.python_environment import prepended, with_venv
from router.system.files import small_text
from router.system.lenient_json import Document, items, read, read_toml, table, text
from router.system.shell import ShellResult

NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
PYTHON_LOCKS = {
    "uv.lock": "uv sync --frozen",
    "poetry.lock": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev",
}
OTHER_LOCKS = {
    "Gemfile.lock": "bundle install",
    "composer.lock": "composer install",
    "mix.lock": "mix deps.get",
}
PYTHON_MARKS = ("pyproject.toml", "setup.py", "requirements.txt")
REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
SETUP_INPUTS = (
    *NODE_LOCKS,
    *PYTHON_LOCKS,
    *OTHER_LOCKS,
    *PYTHON_MARKS,
    *REQUIREMENTS,
    "package.json",
)
PARSE_EACH = 'import ast, sys; [ast.parse(open(f, "rb").read(), f) for f in sys.argv[1:]]'
DEVELOPMENT = ("dev", "test", "tests", "testing")

Step = Literal["setup", "build", "test"]


@frozen
class ProjectCommand:
    command: str
    detected: bool
    """It was guessed from the project's files, and not configured."""
    step: Step
    folder: str = "."
    """Where it runs, relative to the project."""
    optional: bool = False
    """It is only modelbind's guess at a check, so it binds only once it has passed."""


def project_commands(
    config: Config, root: Path, *, with_setup: bool = True
) -> dict[str, ProjectCommand]:
    """The `setup`, `build` and `test` commands that the project at `root` has."""
    settings = config.settings
    configured: dict[Step, str | None] = {
        "setup": settings.worktree.setup if with_setup else "",
        "build": settings.workflow.build_command or None,
        "test": settings.workflow.test_command or None,
    }
    commands: dict[str, ProjectCommand] = {}
    for name, given in configured.items():
        if given is None:
            guess = _detect_setup(root) if name == "setup" else _detect(root, name)
            commands[name] = ProjectCommand(guess, True, name, optional=PARSE_EACH in guess)
        else:
            commands[name] = ProjectCommand(given.strip(), False, name)
    return {name: found for name, found in commands.items() if found.command}


def for_tests(environ: Mapping[str, str], root: Path) -> Mapping[str, str]:
    """`environ` for the build and tests, in which Python imports this checkout's own code.

    Without a `.venv`, an editable install would lead back to the user's checkout. Agents do not
    get this: a CLI written in Python would import the project's modules in place of its own.
    """
    if (root / ".venv/bin").is_dir() or not _is_python(root):
        return with_venv(environ, root / ".venv")
    return prepended(environ, "PYTHONPATH", root / "src" if (root / "src").is_dir() else root)


def ran_no_tests(ended: ShellResult) -> bool:
    """Whether a test command found nothing to run, whatever its exit code."""
    return ended.code == 5 and "no tests ran" in ended.tail


def _detect_setup(root: Path) -> str:
    package = read(root / "package.json")
    unlocked = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
    commands = (
        _by_lock(root, NODE_LOCKS) or ("npm install --no-package-lock" if unlocked else ""),
        _python(root),
        _by_lock(root, OTHER_LOCKS),
    )
    return " && ".join(filter(None, commands))


def _by_lock(root: Path, locks: dict[str, str]) -> str:
    return next((command for name, command in locks.items() if (root / name).is_file()), "")


def _python(root: Path) -> str:
    pyproject = read_toml(root / "pyproject.toml")
    offered = table(pyproject, "project", "optional-dependencies")
    extras = [name for name in DEVELOPMENT if name in offered]
    locked = _by_lock(root, PYTHON_LOCKS)
    if locked.startswith("uv "):
        return locked + "".join(f" --extra {name}" for name in extras)
    return locked or _pip(root, pyproject, ",".join(extras))


def _pip(root: Path, pyproject: Document, extras: str) -> str:
    wanted = [word for name in REQUIREMENTS if (root / name).is_file() for word in ("-r", name)]
    if table(pyproject, "project") or "build-system" in pyproject or (root / "setup.py").is_file():
        wanted += ["-e", f".[{extras}]" if extras else "."]
    groups = pyproject.get("dependency-groups")
    wanted += [item for name in DEVELOPMENT for item in items(groups, name) if type(item) is str]
    if not wanted:
        return ""
    runner = ["pytest"] if _has_python_tests(root) else []
    return f"python3 -m venv .venv && .venv/bin/pip install -q {shlex.join(wanted + runner)}"


def _detect(root: Path, name: str) -> str:
    """The `build` or `test` command. A target or script counts only if it exists."""
    if xcode := _xcode(root, name):
        return xcode
    for tool, files in (("make", ("Makefile", "makefile")), ("just", ("Justfile", "justfile"))):
        if any(re.search(rf"^{name} *:(?!=)", small_text(root / file), re.M) for file in files):
            return f"{tool} {name}"
    script = text(read(root / "package.json"), "scripts", name)
    manager = _by_lock(root, NODE_LOCKS).partition(" ")[0] or "npm"
    node = "npm test" if (manager, name) == ("npm", "test") else f"{manager} run {name}"
    node = node if script and "no test specified" not in script else ""
    if node and name == "test":
        return node
    if (root / "Cargo.toml").is_file():
        return f"cargo {name}"
    if (root / "go.mod").is_file():
        return f"go {name} ./..."
    if _is_python(root) and name == "test" and _has_python_tests(root):
        return "python3 -m pytest -x -q --tb=short"
    if _is_python(root) and name == "build" and not node:
        return f"git ls-files -z '*.py' | xargs -0 python3 -c '{PARSE_EACH}'"
    return node


def _xcode(root: Path, name: str) -> str:
    project = next(root.glob("*.xcodeproj"), None)
    return shlex.join(["xcodebuild", name, "-scheme", project.stem]) if project else ""


def _is_python(root: Path) -> bool:
    return any((root / name).is_file() for name in PYTHON_MARKS)


def _has_python_tests(root: Path) -> bool:
    places = ("test_*.py", "tests/**/*.py", "test/**/*.py", "*/tests/*.py", "src/**/test_*.py")
    return any(next(root.glob(place), None) for place in places)

"""How to set up, build and test a project: from the config, else from its files."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from attrs import field, frozen

from router.config.loader import Config
from router.engine.workspace.packages import (
    MANIFESTS,
    Package,
    Survey,
    foreign_repositories,
    holds,
    import_root,
    survey,
    workspace_patterns,
)
from router.engine.workspace.task_scripts import Script, node_script, recipe
from router.system.files import small_text
from router.system.lenient_json import items, read, read_toml, table, text

NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
NODE_WITHOUT_LOCK = {
    "npm": "npm install --no-package-lock",
    "pnpm": "pnpm install --no-lockfile",
    "yarn": "yarn install",
    "bun": "bun install --no-save",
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
DEVELOPMENT = ("dev", "test", "tests", "testing")
REQUIREMENTS = (
    "requirements.txt",
    *(
        form.format(name)
        for form in ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
        for name in DEVELOPMENT
    ),
    *(f"requirements/{name}.txt" for name in DEVELOPMENT),
    "tests/requirements.txt",
)
SETUP_INPUTS = (
    *NODE_LOCKS,
    *PYTHON_LOCKS,
    *OTHER_LOCKS,
    *MANIFESTS["python"],
    *REQUIREMENTS[1:],
    "requirements/base.txt",
    "setup.cfg",
    *MANIFESTS["node"],
    "*.prisma",  # installing generates a client from it
)
PARSE_EACH = 'import ast, sys; [ast.parse(open(f, "rb").read(), f) for f in sys.argv[1:]]'
_PYTEST = "python3 -m pytest -x -q --tb=short"
_PYTEST_IF_MISSING = (
    "{ python3 -c 'import pytest' 2>/dev/null || "
    "{ python3 -m venv --system-site-packages .venv && .venv/bin/pip install -q pytest; }; }"
)

Step = Literal["setup", "build", "test"]


def _without_other_packages(command: str) -> str:
    """A package's test command stays the same one when a new package takes over a folder."""
    return command.partition(" --ignore=")[0] if command.startswith(_PYTEST) else command


@frozen
class ProjectCommand:
    command: str = field(eq=_without_other_packages)
    detected: bool
    """It was guessed from the project's files, and not configured."""
    step: Step
    folder: str = "."
    """Where it runs, relative to the project."""
    optional: bool = False
    """It is only modelbind's guess at a check, so it binds only once it has passed."""


@frozen
class _Guess:
    folder: str
    command: str
    tool: str
    """Tells it from another command of the same step and folder."""


def project_commands(
    config: Config, root: Path, *, with_setup: bool = True
) -> dict[str, ProjectCommand]:
    """The commands of the project at `root`, by label: all set-ups, then builds, then tests.

    `with_setup` is false where the work is done in the user's own checkout.
    """
    settings = config.settings
    configured: dict[Step, str | None] = {
        "setup": settings.worktree.setup if with_setup else "",
        "build": settings.workflow.build_command or None,
        "test": settings.workflow.test_command or None,
    }
    found = survey(root, settings.sub_repos, config.environ, untracked=not with_setup)
    commands: dict[str, ProjectCommand] = {}
    for step, given in configured.items():
        if given is not None:
            commands[step] = ProjectCommand(given.strip(), False, step)
            continue
        guesses = list(_setups(found) if step == "setup" else _checks(found, step))
        per_folder = Counter(guess.folder for guess in guesses)
        for guess in guesses:
            label = step if per_folder[guess.folder] == 1 else f"{step} ({guess.tool})"
            label += "" if guess.folder == "." else f" in {guess.folder}"
            optional = PARSE_EACH in guess.command
            commands[label] = ProjectCommand(guess.command, True, step, guess.folder, optional)
    return {label: one for label, one in commands.items() if one.command}


def _setups(found: Survey) -> Iterator[_Guess]:
    """One for each folder. A workspace installs its members."""
    commands: dict[str, list[str]] = {}
    for package in found.packages:
        if not package.workspace and (command := _setup(found, package)):
            commands.setdefault(package.folder, []).append(command)
    return (_Guess(folder, " && ".join(each), "") for folder, each in commands.items())


def _setup(found: Survey, package: Package) -> str:
    folder = package.folder
    if package.language == "python":
        return _python_setup(found, package)
    if package.language != "node":
        return _by_lock(found, folder, OTHER_LOCKS) if package.language == "other" else ""
    manifest = read(found.root / folder / "package.json")
    has_needs = manifest.get("dependencies") or manifest.get("devDependencies")
    if has_needs or workspace_patterns(found, folder, "node"):
        return _by_lock(found, folder, NODE_LOCKS) or NODE_WITHOUT_LOCK[_manager(found, folder)]
    return _by_lock(found, folder, NODE_LOCKS)


def _by_lock(found: Survey, folder: str, locks: Mapping[str, str]) -> str:
    return next((command for name, command in locks.items() if found.has(folder, name)), "")


def _manager(found: Survey, folder: str) -> str:
    named = text(read(found.root / folder / "package.json"), "packageManager").partition("@")[0]
    unlocked = "pnpm" if found.has(folder, "pnpm-workspace.yaml") else "npm"
    locked = _by_lock(found, folder, NODE_LOCKS).partition(" ")[0]
    return locked or (named if named in NODE_WITHOUT_LOCK else unlocked)


def _python_setup(found: Survey, package: Package) -> str:
    folder = package.folder
    members = [
        one for one in found.packages if one.workspace == folder and one.language == "python"
    ]
    tested = [one for one in (package, *members) if one.python_tests]
    needs_pytest = any("pytest" in _python_test(found, one) for one in tested)
    if folder != "." and not (tested or found.any_in(folder, ".py")):
        return ""
    pyproject = read_toml(found.root / folder / "pyproject.toml")
    manifests = [read_toml(found.root / one.folder / "pyproject.toml") for one in members]
    offered = [table(it, "project", "optional-dependencies") for it in (pyproject, *manifests)]
    extras = [name for name in DEVELOPMENT if any(name in it for it in offered)]
    groups = table(pyproject, "dependency-groups")
    if found.has(folder, "uv.lock"):
        flags = ["--all-packages"] if members else []
        flags += [f"--extra {name}" for name in extras]
        flags += [f"--group {name}" for name in DEVELOPMENT if name in groups and name != "dev"]
        sync = " ".join([PYTHON_LOCKS["uv.lock"], *flags])
        is_locked = '"pytest"' in small_text(found.root / folder / "uv.lock")
        return f"{sync} && uv pip install -q pytest" if needs_pytest and not is_locked else sync
    if locked := _by_lock(found, folder, PYTHON_LOCKS):
        return locked
    wanted = [word for name in REQUIREMENTS if found.has(folder, name) for word in ("-r", name)]
    if table(pyproject, "project") or "build-system" in pyproject or found.has(folder, "setup.py"):
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    wanted += [item for name in DEVELOPMENT for item in items(groups, name) if type(item) is str]
    if not wanted:
        return _PYTEST_IF_MISSING if needs_pytest else ""
    wanted += ["pytest"] if needs_pytest else []
    return f"python3 -m venv .venv && .venv/bin/pip install -q {shlex.join(wanted)}"


def _checks(found: Survey, step: Step) -> Iterator[_Guess]:
    """The `build` or `test` commands. What one script takes care of gets no command of its own."""
    if project := next(found.root.glob("*.xcodeproj"), None):
        yield _Guess(".", shlex.join(["xcodebuild", step, "-scheme", project.stem]), "xcode")
        return
    scripts: list[Script] = []
    folders = dict.fromkeys([".", *(one.folder for one in found.packages)])
    for folder in folders:
        here = [one for one in found.packages if one.folder == folder]
        left = [one for one in here if not any(it.covers(found, one, step) for it in scripts)]
        if (left or folder == ".") and (script := recipe(found, folder, step)):
            scripts.append(script)
            yield _Guess(folder, script.command, script.command.partition(" ")[0])
        # Node first, since its script may run another language's tests.
        for package in sorted(left, key=lambda one: one.language != "node"):
            if any(it.covers(found, package, step) for it in scripts):
                continue
            if package.language == "node":
                manager = _manager(found, package.workspace or folder)
                if script := node_script(found, folder, step, manager):
                    scripts.append(script)
                    yield _Guess(folder, script.command, "node")
            elif step == "build" and package.language == "python":
                is_built = any(it.folder == folder for it in scripts) or len(here) > len(left)
                if package.has_manifest and not is_built and _is_outermost(found, package):
                    command = f"git ls-files -z '*.py' | xargs -0 python3 -c '{PARSE_EACH}'"
                    yield _Guess(folder, command, "python")
            elif command := _usual_command(found, package, step):
                yield _Guess(folder, command, package.language)


def _is_outermost(found: Survey, package: Package) -> bool:
    others = (one for one in found.packages if one.language == "python" and one != package)
    return not any(one.has_manifest and holds(one.folder, package.folder) for one in others)


def _usual_command(found: Survey, package: Package, step: Step) -> str:
    if package.language == "rust" and not package.workspace:
        cargo = read_toml(found.root / package.folder / "Cargo.toml")
        # At the root of a workspace that is also a package, Cargo takes that package alone.
        is_both = "package" in cargo and "workspace" in cargo
        has_default = items(cargo, "workspace", "default-members")
        return f"cargo {step} --workspace" if is_both and not has_default else f"cargo {step}"
    if package.language == "go":
        has_tests = found.any_in(package.folder, "_test.go")
        return f"go {step} ./..." if has_tests or step == "build" else ""
    return _python_test(found, package) if package.python_tests else ""


def _python_test(found: Survey, package: Package) -> str:
    folder, tests = package.folder, package.python_tests
    settings = (*MANIFESTS["python"], *REQUIREMENTS, "setup.cfg", "tox.ini")
    uses_pytest = found.has(folder, "pytest.ini", "conftest.py", "tests/conftest.py") or any(
        "pytest" in small_text(found.root / folder / name) for name in settings
    )
    if not uses_pytest and found.has(folder, "manage.py"):
        return "python3 manage.py test"
    # Here set-up does not bring pytest with it.
    is_bare = not package.has_manifest or _by_lock(found, folder, PYTHON_LOCKS)
    if not uses_pytest and is_bare and all(_is_for_unittest(found.root / it) for it in tests):
        starts = {import_root(found, posixpath.dirname(path) or ".") for path in tests}
        return " && ".join(
            f"python3 -m unittest discover -s {shlex.quote(posixpath.relpath(start, folder))}"
            for start in sorted(starts)
        )
    others = [one.folder for one in found.packages if one.python_tests and one != package]
    inner = [path for path in (*others, *foreign_repositories(found)) if holds(folder, path)]
    ignored = (shlex.quote(posixpath.relpath(path, folder)) for path in inner)
    return " --ignore=".join([_PYTEST, *ignored])


def _is_for_unittest(file: Path) -> bool:
    source = f"\n{small_text(file)}"
    needs_pytest = "pytest" in source or "\ndef test" in source or "\nasync def test" in source
    return file.name.startswith("test") and "TestCase" in source and not needs_pytest

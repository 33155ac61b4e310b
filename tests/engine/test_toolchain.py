"""A fresh worktree can run the project's tests."""

import json
import sys
from pathlib import Path

import pytest

from router.config.loader import load_config
from router.engine.workspace.toolchain import project_commands
from tests.gsd.project import DO_IT, plan_of

PYTEST = "python3 -m pytest -x -q --tb=short"
SCRIPTS = json.dumps({"scripts": {"build": "tsc", "test": "vitest"}})
# A build backend of its own, so that an editable install needs no index.
BACKEND = """
import os, zipfile
def build_editable(folder, *args, **options):
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({}, {}),
        ({"Makefile": "test: x\nbuild := 1\n"}, {"test": "make test"}),
        ({"justfile": "build:\n"}, {"build": "just build"}),
        ({"go.mod": "", "a_test.go": ""}, {"build": "go build ./...", "test": "go test ./..."}),
        ({"package.json": '{"scripts": {"test": "echo no test specified && exit 1"}}'}, {}),
        ({"package.json": "[broken", "pyproject.toml": "project = 3"}, {"build": "ast.parse"}),
        (
            {"package.json": SCRIPTS, "package-lock.json": ""},
            {"setup": "npm ci", "build": "npm run build", "test": "npm test"},
        ),
        (
            {"package.json": SCRIPTS, "pnpm-lock.yaml": ""},
            {"setup": "pnpm install", "build": "pnpm run build", "test": "pnpm run test"},
        ),
        (
            {"pyproject.toml": "", "uv.lock": "", "test_a.py": ""},
            {"setup": "uv sync", "build": "ast.parse", "test": PYTEST},
        ),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ndev = []", "test_a.py": ""},
            {"setup": "-e '.[dev]' pytest", "build": "ast.parse", "test": PYTEST},
        ),
        ({"Gemfile.lock": "", "modelbind.toml": "[worktree]\nsetup = 'true'"}, {"setup": "true"}),
    ],
)
def test_commands_are_detected_from_the_projects_files(tmp_path, files, commands):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = project_commands(load_config(tmp_path, environ={"HOME": str(tmp_path)}), tmp_path)
    assert found.keys() == commands.keys()
    assert all(commands[name] in step.command for name, step in found.items())


def test_a_node_project_gets_its_own_dependencies_and_included_files(project):
    check = "require('assert').equal(require('dep'), require('fs').readFileSync('.env', 'utf8'))"
    package = {"dependencies": {"dep": "file:dep"}, "scripts": {"test": "node check.js"}}
    linked = {"node_modules/dep": {"resolved": "dep", "link": True}, "dep": {}, "": package}
    project.write("package.json", json.dumps(package))
    project.write("package-lock.json", json.dumps({"lockfileVersion": 3, "packages": linked}))
    project.write("dep/package.json", "{}")
    project.write("dep/index.js", "module.exports = 'secret'")
    project.write("check.js", check)
    project.write(".npmrc", "audit=false\nfund=false\nupdate-notifier=false\n")
    project.write(".gitignore", ".env\nnode_modules\nprivate.txt\n")
    project.write(".worktreeinclude", ".env\nnode_modules\n")
    own = "assert Path('node_modules/dep').resolve() == Path('dep').resolve()"
    bare = "assert not Path('private.txt').exists() and not Path('node_modules/mine').exists()"
    project.plan("03-01", f"sh('node check.js && git add -f .env'); {own}; {bare}; {DO_IT}")
    project.commit()
    for path in (".env", "private.txt", "node_modules/mine"):
        project.write(path, "secret")
    assert plan_of(project.run()).gate == "passed"
    assert ".env" not in project.git("ls-files").split()


def test_an_editable_package_is_tested_from_the_worktree_and_not_the_users_checkout(project):
    """The user's own install points at their checkout, where the test would pass."""
    project.write("pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"')
    project.write("src/app.py", "WORKS = True")
    project.write("modelbind.toml", "[worktree]\nsetup = 'true'")
    project.stage.environ["PYTHONPATH"] = str(project.path / "src")
    project.configure(workflow={"test_command": "python3 -c 'import app; assert app.WORKS'"})
    project.plan("03-01", f"write('src/app.py', 'WORKS = False'); {DO_IT}")
    project.commit()
    assert plan_of(project.run()).gate == "failed"


@pytest.mark.slow
def test_an_editable_package_gets_an_environment_of_its_own(project):
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    project.write("pyproject.toml", backend)
    project.write("backend.py", BACKEND)
    project.write("src/app.py", "")
    (project.stage.root / "bin/python3").symlink_to(Path(sys.executable).resolve())
    project.stage.environ["PIP_NO_INDEX"] = "1"
    own = "python3 -I -c 'import app, os; assert app.__file__.startswith(os.getcwd())'"
    project.configure(workflow={"test_command": own})
    project.plan("03-01", f"sh({own!r}); {DO_IT}")
    project.commit()
    assert plan_of(project.run()).gate == "passed"
    assert ".venv" not in project.git("ls-files")


def test_a_configured_set_up_that_fails_starts_no_agent(project):
    project.plan("03-01")
    project.write("modelbind.toml", "[worktree]\nsetup = 'echo no network; false'")
    project.commit()
    failure = project.run().failure
    assert (failure.kind, failure.where.key) == ("setup", "worktree.setup")
    assert "no network" in failure.message and project.started == [] and project.is_tidy()

"""Each package of a project is set up, built and tested once, in its own folder."""

import json
import os
import subprocess

import pytest

from router.config.loader import load_config
from router.engine.workspace.file_roles import is_test_file, supports_tests
from router.engine.workspace.packages import survey
from router.engine.workspace.toolchain import project_commands

TEST = "def test_it(): pass"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass"
PYTEST = "python3 -m pytest -x -q --tb=short"
PIP = "python3 -m venv .venv && .venv/bin/pip install -q"
INSTALL = "npm install --no-package-lock"
BACKEND = {"backend/requirements.txt": "", "backend/tests/test_a.py": TEST}


def node(test=None, build=None, more=None, **keys):
    scripts = {name: body for name, body in (("test", test), ("build", build)) if body}
    return json.dumps({"scripts": scripts | (more or {}), **keys})


FRONTEND = {"frontend/package.json": node("vitest"), "frontend/package-lock.json": ""}
BOTH = {
    "setup in backend": f"{PIP} -r requirements.txt pytest",
    "setup in frontend": "npm ci",
}
MEMBERS = {
    "packages/a/package.json": node("mocha", name="@x/a", dependencies={"@x/b": "*"}),
    "packages/b/package.json": node("mocha", name="@x/b"),
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def git(root, *args):
    environ = {"PATH": os.environ["PATH"], "HOME": str(root)}
    subprocess.run(["git", "-C", root, *args], env=environ, check=True, capture_output=True)


def commands(root, **options):
    config = load_config(root, environ={"HOME": str(root), "PATH": os.environ["PATH"]})
    found = project_commands(config, root, **options)
    assert all(one.folder == (label.partition(" in ")[2] or ".") for label, one in found.items())
    return [(label, one.command) for label, one in found.items() if not one.optional]


SHAPES = {
    "no root manifest": (
        BACKEND | FRONTEND,
        BOTH | {"test in backend": PYTEST, "test in frontend": "npm test"},
    ),
    "a configured test": (
        BACKEND | FRONTEND | {"modelbind.toml": "[workflow]\ntest_command = './check'"},
        BOTH | {"test": "./check"},
    ),
    "make delegates to one": (
        BACKEND
        | FRONTEND
        | {"Makefile": "API := backend\ntest: api\napi:\n\tcd $(API); pytest\nup:\n\tcd frontend"},
        BOTH | {"test": "make test", "test in frontend": "npm test"},
    ),
    "a script delegates to both": (
        BACKEND
        | FRONTEND
        | {
            "package.json": node(
                "run-s test:*", more={"test:a": "npm --prefix=./frontend test", "test:b": "./t.sh"}
            ),
            "t.sh": "pytest backend/tests",
        },
        BOTH | {"test": "npm test"},
    ),
    "a script only names one": (
        FRONTEND | {"package.json": node("echo not frontend && mocha")},
        {"setup in frontend": "npm ci", "test": "npm test", "test in frontend": "npm test"},
    ),
    "python and node": (
        {"requirements.txt": "", "test_a.py": TEST, "package.json": node("jest"), "yarn.lock": ""},
        {
            "setup": f"{PIP} -r requirements.txt pytest && yarn install --frozen-lockfile",
            "test (node)": "yarn run test",
            "test (python)": PYTEST,
        },
    ),
    "make tests one language": (
        {"test_a.py": CASE, "package.json": node("jest"), "Makefile": "test:\n\tpytest"},
        {"test (make)": "make test", "test (node)": "npm test"},
    ),
    "a workspace with a script": (
        MEMBERS | {"package.json": node("npm test -ws", workspaces=["packages/*"])},
        {"setup": INSTALL, "test": "npm test"},
    ),
    "a workspace's script picks one": (
        MEMBERS | {"package.json": node("npm test -w @x/a", workspaces={"packages": ["./**"]})},
        {"setup": INSTALL, "test": "npm test", "test in packages/b": "npm test"},
    ),
    "a workspace's runner searches all of it": (
        MEMBERS | {"package.json": node("vitest run", workspaces=["packages/*"])},
        {"setup": INSTALL, "test": "npm test"},
    ),
    "a workspace's runner searches a part": (
        MEMBERS
        | {"package.json": node("jest", workspaces=["packages/b"], jest={"roots": ["src"]})}
        | {"packages/a/package.json": "{}"},
        {"setup": INSTALL, "test": "npm test", "test in packages/b": "npm test"},
    ),
    "a workspace without a script": (
        MEMBERS
        | {
            "packages/c/package.json": node('echo "Error: no test specified" && exit 1'),
            "pnpm-lock.yaml": "",
            "pnpm-workspace.yaml": "packages:\r\n  #\r\n  - 'packages/*'\r\n  - \"!**/old\"\r\n",
            "packages/old/package.json": node(dependencies={"a": "1"}),
        },
        {
            "setup": "pnpm install --frozen-lockfile",
            "setup in packages/old": INSTALL,
            "test in packages/b": "pnpm run test",
            "test in packages/a": "pnpm run test",
        },
    ),
    "a uv workspace": (
        {
            "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']",
            "uv.lock": 'name = "pytest"',
            "tests/test_a.py": TEST,
            "libs/a/pyproject.toml": "[project]\nname = 'a'",
            "libs/a/tests/test_a.py": TEST,
        },
        {
            "setup": "uv sync --frozen --all-packages",
            "test": f"{PYTEST} --ignore=libs/a",
            "test in libs/a": PYTEST,
        },
    ),
    "a cargo workspace": (
        {"Cargo.toml": "[package]\n[workspace]", "crates/a/Cargo.toml": ""},
        {"build": "cargo build --workspace", "test": "cargo test --workspace"},
    ),
    "a go workspace": (
        {"go.work": "", "a/go.mod": "", "a/a_test.go": "", "b/go.mod": ""},
        dict.fromkeys(["build in a", "build in b"], "go build ./...")
        | {"test in a": "go test ./..."},
    ),
    "unittest alone": (
        {"tests/test_a.py": CASE},
        {"test": "python3 -m unittest discover -s tests"},
    ),
    "django": (
        {"manage.py": "", "Pipfile": "", "app/tests.py": CASE},
        {"test": "python3 manage.py test"},
    ),
    "other people's packages": (
        {
            f"{folder}/{name}": text
            for folder in ("node_modules/a", "examples/a", "tests/fixtures/a", "vendor/a", ".a")
            for name, text in (("package.json", node("jest")), ("setup.py", ""))
        }
        | {"docs/requirements.txt": "", "scripts/test_live.py": TEST},
        {},
    ),
}


@pytest.mark.parametrize(("files", "expected"), SHAPES.values(), ids=SHAPES)
def test_commands_of_a_project(tmp_path, files, expected):
    write(tmp_path, files)
    assert commands(tmp_path) == list(expected.items())


def test_python_tests_need_no_manifest(tmp_path):
    write(tmp_path, {"api/tests/test_a.py": TEST})
    (_, setup), test = commands(tmp_path)
    assert "pip install -q pytest" in setup and test == ("test in api", PYTEST)


def test_a_new_package_does_not_swap_the_test_command_of_the_one_around_it(tmp_path):
    write(tmp_path, {"setup.py": "", "test_a.py": TEST})
    config = load_config(tmp_path, environ={"HOME": str(tmp_path)})
    before = project_commands(config, tmp_path)["test"]
    write(tmp_path, BACKEND)
    after = project_commands(config, tmp_path)["test"]
    assert after == before and after.command == f"{before.command} --ignore=backend"


def test_what_a_clone_would_lack_counts_only_for_work_in_place(tmp_path):
    write(tmp_path, FRONTEND | {"ignored/package.json": node("jest")})
    write(tmp_path, {".gitignore": "ignored\npackage-lock.json"})
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    write(tmp_path, {"new/package.json": node("jest")})
    assert [label for label, _ in commands(tmp_path)] == ["test in frontend"]
    assert [it for it, _ in commands(tmp_path, with_setup=False)] == [
        "test in frontend",
        "test in new",
    ]


def test_a_nested_repository_counts_only_if_it_is_named(tmp_path):
    write(tmp_path, BACKEND | FRONTEND | {".gitignore": "backend\nfrontend"})
    for folder in (tmp_path, tmp_path / "backend", tmp_path / "frontend"):
        git(folder, "init")
        git(folder, "add", ".")
    found = survey(tmp_path, ["./backend/", "absent"], os.environ, untracked=False)
    assert [package.folder for package in found.packages] == ["backend"]


def test_detection_starts_no_program_from_a_repositorys_config(tmp_path):
    write(tmp_path, FRONTEND)
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "config", "core.fsmonitor", f"touch {tmp_path}/ran;:")
    assert commands(tmp_path) and not (tmp_path / "ran").exists()


def test_tests_and_what_supports_them_are_told_by_name():
    tests = "tests/data.json a/test_a.py a_test.go src/a.spec.tsx conftest.py spec/a.rb ATest.java"
    support = "web/package.json uv.lock pnpm-lock.yaml vitest.config.ts requirements/dev.txt"
    others = "src/latest.py contest/a.py spec/openapi.yaml src/testimonial.ts Latest.java"
    paths = f"{tests} {support} {others}".split()
    assert list(filter(is_test_file, paths)) == tests.split()
    assert list(filter(supports_tests, paths)) == support.split()

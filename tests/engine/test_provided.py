"""A workspace has what the user's checkout has and git does not hold."""

import os
import subprocess
import sys

import pytest

from router.engine.workspace import python_environment
from router.engine.workspace.provided import provide_files, provided_settings
from router.system.git import Tree
from tests.gsd.project import DO_IT, plan_of

FINDER = """
import importlib.util, sys
MAPPING = {{'hooked': {!r}}}
class Finder:
    def find_spec(name, *rest):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name])
sys.meta_path.append(Finder)
"""


def checkout(project, folder="."):
    return Tree(project.path, project.path / folder, project.stage.environ)


def test_ignored_env_files_are_provided_at_any_depth(project, tmp_path):
    project.write(".gitignore", ".env*\n!/open/.env\nold\n")
    project.write("apps/web/.env.test", "tracked")
    project.git("add", "--force", "apps/web/.env.test")
    project.commit()
    wanted = [".env", "api/.env.test.local", "apps/web/.env.local"]
    others = [".env.production", "node_modules/a/.env", "old/.env", "open/.env", "py/.env/lib/.env"]
    for path in (*wanted, *others):
        project.write(path, path)
    (project.path / "apps/.env").symlink_to("../.env")
    (project.path / "api/.env").symlink_to("nowhere")
    os.mkfifo(project.path / ".env.local")
    assert provided_settings(checkout(project)) == sorted([*wanted, "apps/.env"])
    assert provided_settings(checkout(project, "api")) == ["../.env", ".env.test.local"]
    provide_files(checkout(project), Tree(tmp_path, tmp_path, {}))
    assert (tmp_path / "apps/.env").read_text() == ".env"
    assert not (tmp_path / "apps/.env").is_symlink()


def test_hook_helpers_and_settings_are_provided(project, tmp_path):
    project.write("web/.husky/pre-commit", "")
    project.write("lefthook.yml", "")
    project.commit()
    project.git("config", "core.hooksPath", "web/.husky")
    helpers = ["web/.husky/_/husky.sh", ".pre-commit-config.yaml", "lefthook-local.yml"]
    for path in helpers:
        project.write(path, "")
    assert provide_files(checkout(project), Tree(tmp_path, tmp_path, {})) == helpers


def encrypt(project, key):
    cipher = f'tr "$(cat {key})" n-za-m'
    for name, value in (("clean", cipher), ("smudge", cipher), ("required", "true")):
        project.git("config", f"filter.rot.{name}", value)
    project.write(key, "a-z")
    project.write(".gitattributes", "*.secret filter=rot\n")
    project.write(".gitignore", "key\n")
    project.write("a.secret", "abc")


@pytest.mark.slow
def test_a_filter_finds_its_key_in_the_clone(project):
    encrypt(project, ".git/cipher/keys/default")
    project.plan("03-01", f"write('b.secret', open('a.secret').read() + 'd'); {DO_IT}")
    project.commit()
    assert project.run().exit_code == 0
    assert (project.read("b.secret"), project.git("show", "HEAD:b.secret")) == ("abcd", "nopq")


@pytest.mark.slow
def test_a_filter_that_cannot_work_in_a_clone_is_explained(project):
    encrypt(project, "key")
    project.git("config", "filter.rot.smudge", "test -f key && cat")
    project.plan("03-01")
    project.commit()
    report = project.run()
    failure = report.failure or plan_of(report).failure
    assert "filter.rot" in failure.fix and project.started == []


def test_the_users_editable_installs_lead_to_the_clone(tmp_path):
    users, clone = tmp_path / "users", tmp_path / "clone"
    venv = users / "backend/.venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    files = {
        packages / "dependency.py": "",
        packages / "app.pth": f"{users}/backend/src\n",
        packages / "__editable___hooked_finder.py": FINDER.format(f"{users}/lib/hooked.py"),
        packages / "__editable__.hooked.pth": "import __editable___hooked_finder",
        users / "backend/src/deleted.py": "",
    }
    for root in (users, clone):
        files |= {root / "backend/src/app.py": "", root / "lib/hooked.py": ""}
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    python_environment.make({"PATH": str(venv / "bin")}, users, clone)
    names = ("app", "hooked", "dependency", "deleted")
    ask = f"import importlib.util as u; print(*(s and s.origin for s in map(u.find_spec, {names})))"
    found = subprocess.check_output([clone / ".git/venv/bin/python3", "-Ic", ask], text=True)
    own = f"{clone}/backend/src/app.py {clone}/lib/hooked.py"
    assert found == f"{own} {packages}/dependency.py None\n"


def test_a_command_at_the_root_uses_the_package_that_it_enters(tmp_path):
    def run(command):
        environ = python_environment.for_tests({"PATH": "/usr/bin:/bin"}, tmp_path)
        return subprocess.check_output(command, shell=True, cwd=tmp_path, env=environ, text=True)

    for name in ("api", "worker"):
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "pyproject.toml").touch()
        (tmp_path / name / "src/app.py").write_text(f"print({name!r})")
    assert run(f"cd worker && {sys.executable} -c 'import app'") == "worker\n"
    for name in ("api", "worker"):
        (tmp_path / name / ".venv/bin").mkdir(parents=True)
        (tmp_path / name / ".venv/bin/pytest").write_text(f"#!/bin/sh\necho {name}")
        (tmp_path / name / ".venv/bin/pytest").chmod(0o755)
    assert run("(cd api && pytest); cd worker && pytest") == "api\nworker\n"

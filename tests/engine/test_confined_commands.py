"""Set-up, tests and git's hooks run an agent's code, so they write only in their own checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from router.errors import ModelbindError
from router.runs.confine import HOW_TO_WIDEN
from router.scripted.stage import PINNED
from tests.engine.test_toolchain import BACKEND
from tests.gsd.project import DO_IT, plan_of

pytestmark = pytest.mark.slow

BWRAP = PINNED.parent / "bubblewrap/bin/bwrap"


@pytest.fixture(params=["landlock", "bubblewrap"])
def confined(request, project):
    if request.param == "bubblewrap":
        if not BWRAP.exists():
            pytest.skip("needs the pinned bubblewrap")
        (project.stage.root / "bin/bwrap").symlink_to(BWRAP)
    return project


def test_set_up_cannot_write_in_the_users_checkout(confined):
    confined.write("modelbind.toml", f"[worktree]\nsetup = 'touch own {confined.path}/stray'")
    confined.plan("03-01")
    confined.commit()
    failure = confined.run().failure
    assert failure.kind == "setup" and HOW_TO_WIDEN in failure.message
    assert not confined.has("stray")


@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
def test_an_agents_test_cannot_write_in_the_home_until_the_user_allows_it(confined, worktrees):
    folder = confined.stage.home / "Documents"
    folder.mkdir()
    confined.write("test.sh", "")
    confined.configure(workflow={"test_command": "sh -e test.sh", "use_worktrees": worktrees})
    confined.write(".gitignore", "out.log")
    confined.plan("03-01", f"write('test.sh', 'touch out.log; touch {folder}/x'); {DO_IT}")
    confined.commit()
    failure = plan_of(confined.run()).failure
    assert failure.kind == "gate" and failure.message.count(HOW_TO_WIDEN) == 1
    assert "Documents/x" in failure.message and not (folder / "x").exists()
    confined.user_config("confine = false")
    assert plan_of(confined.run()).gate == "passed" and (folder / "x").exists()


@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
def test_a_hook_that_the_agent_wrote_is_confined_when_modelbind_commits(confined, worktrees):
    stray = confined.stage.home / "stray"
    hook = f"write(file := 'hooks/pre-commit', '#!/bin/sh\\ntouch {stray}'); os.chmod(file, 0o755)"
    confined.configure(workflow={"use_worktrees": worktrees})
    confined.plan("03-01", f"{hook}; summarize()")
    confined.commit()
    confined.git("config", "core.hooksPath", "hooks")
    failure = plan_of(confined.run()).failure
    assert failure.kind == "commit-refused" and HOW_TO_WIDEN in failure.message
    assert not stray.exists()


def test_with_no_mechanism_a_phase_is_previewed_but_not_started(project, monkeypatch):
    probes = []
    monkeypatch.setattr("router.runs.confine.find_confiner", probes.append)
    monkeypatch.setattr("router.runs.confine._CONTAINER_MARKS", ())
    project.plan("03-01")
    project.commit()
    assert project.preview().exit_code == 0 and probes == []
    with pytest.raises(ModelbindError) as refusal:
        project.run()
    assert refusal.value.failure.kind == "no-confinement"
    assert project.started == [] and project.is_tidy() and not project.has(".git/modelbind")


@pytest.mark.parametrize("installer", ["agent", "set-up"])
def test_an_editable_install_goes_to_the_workspace_and_not_the_users_venv(project, installer):
    venv, environ = project.path / "backend/.venv", project.stage.environ
    subprocess.run([Path(sys.executable).resolve(), "-m", "venv", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    project.write(packages / "dependency.py", "")
    environ |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{environ['PATH']}"}
    environ["PIP_NO_INDEX"] = "1"
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    project.write("backend/pyproject.toml", backend)
    project.write("backend/backend.py", BACKEND)
    project.write("backend/src/app.py", "")
    project.write(".gitignore", ".venv\n__pycache__\n")
    install = "pip install -q -e backend"
    subprocess.run(install, shell=True, cwd=project.path, env=environ, check=True)
    own = "python -c 'import app, dependency, os; assert app.__file__.startswith(os.getcwd())'"
    setup = install if installer == "set-up" else "true"
    project.write("modelbind.toml", f"[worktree]\nsetup = '{setup}'")
    if installer == "set-up":
        project.configure(workflow={"test_command": own})
    first = f"sh({install!r}); " if installer == "agent" else ""
    project.plan("03-01", f"{first}sh({own!r}); {DO_IT}")
    project.commit()

    state = plan_of(project.run())

    assert (state.status, state.gate) == ("done", "untested" if first else "passed")
    assert (packages / "app.pth").read_text() == str(project.path / "backend/src")


def test_tests_that_only_confinement_breaks_do_not_switch_the_gate_off(confined):
    folder = confined.stage.home / "app"
    folder.mkdir()
    confined.configure(workflow={"test_command": f"touch {folder}/x && test ! -e broken"})
    confined.plan("03-01", "write('broken'); summarize()")
    confined.plan("03-02")
    confined.commit()
    assert (confined.run().exit_code, confined.started) == (75, [])
    confined.user_config(f'projects."{confined.path}".writable = ["{folder}", "{confined.shared}"]')
    assert (plan_of(confined.run()).failure.kind, confined.merges) == ("gate", ["03-02"])


def test_a_stash_that_holds_a_credential_stays_out_of_the_users_repository(project):
    project.stage.environ["DEPLOY_TOKEN"] = "q7Zk2xW9vB4nR8tY1mLc"
    project.plan("03-01", f"sh('env > debug.txt; git stash -u'); {DO_IT}")
    project.commit()
    state = plan_of(project.run())
    assert state.status == "done" and "holds a credential" in state.notes[-1]
    assert "q7Zk2xW9" not in project.git("log", "--all", "--patch", "--diff-merges=on")
    assert Path(state.notes[-1].rpartition(" ")[2], ".git/refs/stash").exists()

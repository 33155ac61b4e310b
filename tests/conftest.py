import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import router
from router.scripted.stage import pinned_programs, staged
from tests.gsd.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A suite that is started in the background inherits these as ignored, and so would its programs.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

MODELBIND = str(Path(sys.executable).with_name("modelbind"))
# Under --cov, this has the command line measured too.
MEASURING = {name: value for name, value in os.environ.items() if name == "COVERAGE_PROCESS_CONFIG"}
STAND_IN = Path(__file__).with_name("stand_in.py").read_text()


@pytest.fixture
def stage(request):
    """A scratch home and repository. Only a test marked `real` finds the pinned CLIs on PATH."""
    real = request.node.get_closest_marker("real")
    with staged(pinned_programs() if real else {}) as stage:
        yield stage


@pytest.fixture
def modelbind(stage):
    """Runs the command line on the stage. With --json, `.json` is the parsed output."""

    def run(*args, stdin="", env=None):
        done = subprocess.run(
            [MODELBIND, *map(str, args)],
            cwd=stage.project,
            env=stage.environ | MEASURING | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback" not in done.stderr, done.stderr
        if "--json" in args:
            done.json = json.loads(done.stdout)
        return done

    return run


@pytest.fixture
def dispatch(stage):
    """Runs the executor in this process, with the stage's config as it is now."""

    def run(model=None, prompt="Do the task.", agent="executor", **options):
        return router.dispatch(stage.config(), agent, prompt, model=model, **options)

    return run


@pytest.fixture
def stand_in(stage):
    """Puts a stand-in CLI on the stage's PATH. `body` is Python, with stand_in.py in scope."""

    def install(body, name="claude", hooks=True):
        start = 'run_hooks("SessionStart")' if hooks else ""
        program = stage.root / "bin" / name
        program.unlink(missing_ok=True)
        program.write_text(f"#!{sys.executable} -IS\n{STAND_IN}\n{start}\n{body}\n")
        program.chmod(0o755)
        return program

    return install


@pytest.fixture
def project_dir(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    (tmp_path / "project" / ".git" / "HEAD").touch()
    return tmp_path / "project"


@pytest.fixture
def load(project_dir, tmp_path):
    """Writes the files that are given, as text, bytes or a dict for JSON, and loads them."""

    def run(gsd=None, toml=None, *, user=None, files=None, env=None, **options):
        named = {
            ".planning/config.json": gsd,
            "modelbind.toml": toml,
            "../home/.config/modelbind/config.toml": user,
        }
        for name, content in (named | (files or {})).items():
            if content is not None:
                content = json.dumps(content, indent=2) if isinstance(content, dict) else content
                path = (project_dir / name).resolve()
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        environ = {"HOME": str(tmp_path / "home"), **(env or {})}
        return router.load_config(project_dir, environ=environ, **options)

    return run


@pytest.fixture
def project(stage):
    """A GSD project on the stage, whose agents are stand-ins. They call no model to tap."""
    return Project(stage, proof="command")

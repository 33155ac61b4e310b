"""A GSD project on a stage, with a stand-in agent. The benchmarks use it too."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

import router
from receipts.storage.store import Store
from router.config.locations import user_file

HERE = Path(__file__).parent
PHASE = ".planning/phases/03-auth"
DO_IT = "work(); summarize(); commit()"
AGENT = (HERE.parent / "stand_in.py").read_text() + (HERE / "agent.py").read_text()


class Project:
    def __init__(self, stage, proof="auto"):
        self.proof = proof
        self.stage, self.path, self.git, self.write = stage, stage.project, stage.git, stage.write
        self.shared = stage.root / "shared"
        self.shared.mkdir()
        stage.environ["SHARED"] = str(self.shared)
        self.program = stage.root / "bin/stand-in"
        stage.write(self.program, f"#!{sys.executable} -IS\n{AGENT}").chmod(0o755)
        self.user_config("")
        self.configure()

    def user_config(self, text):
        self.write(
            user_file(self.stage.environ),
            f'proof = "{self.proof}"\nwritable = ["{self.shared}"]\n'
            f'{text}\n[lanes.claude]\nprogram = "{self.program}"\n',
        )

    def let_agents_play_the_user(self):
        """For a test whose stand-in changes the user's checkout, as a person might meanwhile."""
        self.user_config("confine = false")

    def configure(self, **keys):
        self.write(".planning/config.json", json.dumps(keys))

    def plan(self, name, do=DO_IT, phase=PHASE, **keys):
        front = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
        return self.write(f"{phase}/{name}-PLAN.md", f"---\n{front}---\n<do>{do}</do>\n")

    def commit(self, message="Plan the phase"):
        self.stage.commit(message)
        return self.head

    def run(self, watch=None, verify=False, **options):
        return router.execute_phase(self.stage.config(), "3", verify=verify, watch=watch, **options)

    def preview(self, check=False, **options):
        return router.execute_phase(self.stage.config(), "3", dry_run=True, check=check, **options)

    def start(self, *args):
        """modelbind in a process of its own. See killed.py for the arguments."""
        return subprocess.Popen(
            [sys.executable, HERE.parent / "engine/killed.py", *map(str, args)],
            cwd=self.path,
            env=self.stage.environ,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def read(self, path):
        return (self.path / path).read_text()

    def has(self, path):
        return (self.path / path).exists()

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    @property
    def status(self):
        return self.git("status", "--porcelain", "-uall").splitlines()

    @property
    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()

    @property
    def worktrees(self):
        return sorted(Path(self.stage.environ["XDG_STATE_HOME"]).glob("modelbind/worktrees/*/*/*"))

    @property
    def kept(self):
        return sorted(Path(self.stage.environ["XDG_STATE_HOME"]).glob("modelbind/kept/*/*/*"))

    @property
    def receipts(self):
        return list(Store(self.path))[::-1]

    @property
    def merges(self):
        """The plans that have been merged, once for each time."""
        found = self.git("log", "--reverse", "--format=%(trailers:key=Modelbind-Plan,valueonly)")
        return [name.rpartition("/")[2] for name in found.split()]

    def events(self, kind=None):
        log = self.shared / "log"
        entries = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
        return [entry for entry in entries if kind in (None, entry["event"])]

    @property
    def started(self):
        return [entry["plan"] for entry in self.events("start")]

    def is_tidy(self):
        private = self.git("for-each-ref", "refs/modelbind/*/*/**")
        return (self.branches, self.worktrees, private) == (["main"], [], "")


def states(report):
    return {state.id: state.status for state in report.plans}


def plan_of(report, name="03-01"):
    return next(state for state in report.plans if state.id == name)


def meanwhile(action, task="03-01"):
    """A `watch` that does this once, as the task's agent starts."""
    pending = [action]

    def watch(event):
        if isinstance(event, router.RunStarted) and event.task == task and pending:
            pending.pop()()

    return watch


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

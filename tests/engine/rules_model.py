"""Draws a project, its agents' behaviour and its user's actions, and checks rules 4, 5 and 6.

The checks look only at git, the disk, the exit code and the receipts.
"""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from receipts import verify
from tests.engine.test_inner_repositories import add_nested, add_submodule
from tests.gsd.project import PHASE

SHAPES = ("monorepo", "submodule", "nested", "ignored planning", "dirty", "in place", "no tests")
ACTIONS = ("nothing", "commit", "clash", "reset", "edit", "kill", "kill later")
# Red while a file says `broken`, or while a plan's file is there together with the user's `clash`.
SUITE = """\
grep -q set .env || exit 1
cd "$1"
! grep -rqs --include='*.src' broken . && ! { test -e clash && find . -name '*.src' | grep -q .; }
"""
# Each write is of a text that nothing else has, and is logged once it is on the disk.
PRELUDE = """
def put(path, more=""):
    old = Path(path).read_text().replace("broken", "") if Path(path).exists() else ""
    write(path, old + (token := f"agent-{os.urandom(8).hex()}") + more + "\\n")
    with (shared / "tokens").open("a") as file:
        print(token, file=file)
first, second = FILES
signal("up"); wait_for("go")
if merge := re.search("`git merge (\\\\S+)`", prompt):
    sh(f"git merge -q --no-edit {merge[1]}")
"""
HONEST = "put(first); put(second); summarize()"
ODD = ("data/a b.csv", "out/report.md", ".notes/x.md", "node_modules/patch.js", ".env", "run.log")
BEHAVIOURS = {
    "honest": HONEST,
    "idle": "summarize()",
    "half done": "put(first); summarize()",
    "explained": "put(first); summarize(f'## Deviations\\n- {second} is not needed')",
    "gives up": "put(first); put(second); summarize('---\\nstatus: failed\\n---')",
    "broken": "put(first, ' broken'); put(second); summarize()",
    "odd files": f"[put(path) for path in {ODD}]; {HONEST}",
    "wrong model": f"put('run.log'); {HONEST}; turn('claude-haiku-4-5'); time.sleep(60)",
}


class Trial:
    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self.shape = {name for name in SHAPES if self.rng.random() < 0.35}
        self.story = [f"seed {seed}", sorted(self.shape)]
        self.drawn = Counter(self.shape)
        self.files = {}
        self.users_files, self.users_commits, self.dropped = {}, [], []
        self._make_project()

    def play(self):
        """Some runs with trouble, and then one with none, which must finish the phase."""
        for _ in range(self.rng.randint(1, 3)):
            behaviours = {name: self.rng.choice([*BEHAVIOURS, "honest"]) for name in self.files}
            if self._run(behaviours, self.rng.choice(ACTIONS)) == 0:
                return
        if self.project.has("clash"):
            self.project.git("rm", "-q", "clash")
            self.project.git("commit", "-qm", "Mend", "clash")
        assert self._run(dict.fromkeys(self.files, "honest"), "nothing") == 0, self.story

    def _make_project(self):
        project, shape, rng = self.project, self.shape, self.rng
        package = "backend" if "monorepo" in shape else "."
        self.package, folders = package, [f"{package}/src"]
        ignored = ["data/", "out/", ".notes/", "node_modules/", ".env", "*.log", "api/"]
        project.write(
            ".gitignore", "\n".join(ignored + [".planning/"] * ("ignored planning" in shape))
        )
        project.write(f"{package}/.env", "set\n")
        if "no tests" not in shape:
            project.write(f"{package}/suite.sh", SUITE)
            project.write(f"{package}/package.json", "{}")
            project.write(
                f"{package}/Makefile", f"test:\n\tsh suite.sh {os.path.relpath('.', package)}\n"
            )
        for name, add, folder in (
            ("submodule", add_submodule, "lib"),
            ("nested", add_nested, "api"),
        ):
            if name in shape:
                add(project)
                folders.append(folder)
        workflow = {"use_worktrees": "in place" not in shape}
        project.configure(workflow=workflow, sub_repos=["api"] * ("nested" in shape))
        for number in range(1, rng.randint(2, 3) + 1):
            name = f"03-0{number}"
            after = rng.sample(list(self.files), 1) if self.files and rng.random() < 0.4 else []
            files = [os.path.normpath(f"{rng.choice(folders)}/{name}{it}.src") for it in "ab"]
            do = "exec((shared / f'{name}.orders').read_text())"
            project.plan(name, do, files_modified=files, depends_on=after, wave=1)
            self.files[name] = files
        project.commit()
        self._user_commits("last.txt")
        if "dirty" in shape:
            self._user_writes("README.md")
            self._user_writes("draft.txt")

    def _run(self, behaviours, action):
        project, rng = self.project, self.rng
        if "in place" in self.shape and action in ("commit", "clash", "reset"):
            action = "edit"  # the checkout is on a plan's branch
        self.drawn.update([action, *behaviours.values()])
        for name, behaviour in behaviours.items():
            commits = f"\nsh('git add -A {PHASE}; git commit -qm Summary; true')" * rng.randint(
                0, 1
            )
            orders = f"FILES = {self.files[name]}{PRELUDE}{BEHAVIOURS[behaviour]}{commits}"
            project.write(project.shared / f"{name}.orders", orders)
        for flag in ("up", "go"):
            (project.shared / flag).unlink(missing_ok=True)
        trigger = ("git", rng.randint(20, 400)) if action == "kill later" else ("never", "-")
        process = project.start(*trigger)
        while process.poll() is None and not (project.shared / "up").exists():
            time.sleep(0.01)
        if process.poll() is None:
            self._act(action, process)
        (project.shared / "go").touch()
        self.story.append((behaviours, action, trigger, code := process.wait(600)))
        self.drawn[f"exit {code}"] += 1
        self._check(code)
        return code

    def _act(self, action, process):
        project = self.project
        if action == "kill":
            process.kill()
        elif action == "edit":
            self._user_writes(self.rng.choice(["README.md", f"idea-{len(self.story)}.txt"]))
        elif action in ("commit", "clash"):
            self._user_commits("clash" if action == "clash" else f"mine-{len(self.story)}.txt")
        elif action == "reset" and self.users_commits[-1:] == [project.head]:
            self.dropped.append(self.users_commits.pop())
            project.git("reset", "-q", "--keep", "HEAD~")

    def _user_writes(self, path):
        self.users_files[path] = f"user-{self.rng.random()}\n"
        self.project.write(path, self.users_files[path])

    def _user_commits(self, path):
        self.project.write(path, f"committed-{self.rng.random()}\n")
        self.project.git("add", path)
        self.project.git("commit", "-qm", "Mine", path)
        self.users_commits.append(self.project.head)

    def _check(self, code):
        story = [*self.story, [r.failure for r in self.project.receipts if r.failure][-3:]]
        assert code in (0, 1, 75, 76, -signal.SIGKILL), story
        assert self._lost_texts() == set(), story
        assert self._harm_to_the_user() == [], story
        gate = verify(project=self.project.path, phase=3)
        if code != -signal.SIGKILL:  # that may come after the last step
            assert gate.passed == (code == 0), (story, [c.faults for c in gate.checks])
        if gate.passed:
            assert self._unshown_claims() == [], story

    def _unshown_claims(self):
        project, faults = self.project, []
        done = {r.phase.plan: r.phase for r in project.receipts if r.outcome == "succeeded"}
        copy = project.stage.root / f"delivered-{len(self.story)}"
        project.git("checkout-index", "--all", f"--prefix={copy}/")
        for inner in filter(lambda inner: project.has(f"{inner}/.git"), ("lib", "api")):
            project.git("-C", inner, "checkout-index", "--all", f"--prefix={copy}/{inner}/")
        for name, files in self.files.items():
            absent = [path for path in files if not (copy / path).exists()]
            faults += [path for path in absent if path not in " ".join(done[name].unkept)]
            if done[name].gate != ("untested" if "no tests" in self.shape else "passed"):
                faults.append((name, done[name].gate))
        project.write(copy / self.package / ".env", "set\n")
        suite = ("make", "-s", "-C", copy / self.package, "test")
        if "no tests" not in self.shape and subprocess.call(suite, env=project.stage.environ):
            faults.append("the delivered tree is red")
        return faults + project.git("diff", "--cached", "--name-only").split()

    def _lost_texts(self):
        """What agents wrote, and is now in no file and in no commit that a ref holds."""
        project, log = self.project, self.project.shared / "tokens"
        written = set(log.read_text().split()) if log.exists() else set()
        places = (project.path, Path(project.stage.environ["XDG_STATE_HOME"]))
        search = ("grep", "-rhos", "--exclude-dir=.git", "agent-[0-9a-f]*", *places)
        found = subprocess.run(search, capture_output=True, text=True).stdout
        for inner in filter(lambda inner: project.has(f"{inner}/.git"), (".", "lib", "api")):
            found += project.git("-C", inner, "log", "--all", "-p")
        return {token for token in written if token not in found}

    def _harm_to_the_user(self):
        project = self.project
        history, everything = project.git("rev-list", "main"), project.git("log", "--all", "-p")
        return [
            *(path for path, text in self.users_files.items() if project.read(path) != text),
            *(f"{path} was committed" for path, it in self.users_files.items() if it in everything),
            *(f"{commit} is gone" for commit in self.users_commits if commit not in history),
            *(f"{commit} is back" for commit in self.dropped if commit in history),
        ]

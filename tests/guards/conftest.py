import json
import os
import subprocess
from pathlib import Path

import pytest
from attrs import evolve

from router.config.settings import GuardKeys
from router.guards.judge import Judge
from router.guards.policy import GUARDS, GuardPolicy
from router.guards.tool_call import Denial
from router.lanes.registry import CLIS


def native(lane, kind, given):
    """A lane-neutral case as that lane's CLI would put it."""
    if kind == "mcp":
        return given["name"], given["args"]
    if kind == "shell":
        return "terminal" if lane == "hermes" else "Bash", given
    if lane == "hermes":
        return f"{kind}_file", given
    if lane == "claude":
        return kind.title(), {"file_path": given["path"], "content": given.get("content")}
    if kind == "read":
        return "Bash", {"command": f"cat {given['path']}"}
    added = "".join(f"+{line}\n" for line in given["content"].splitlines())
    patch = f"*** Begin Patch\n*** Add File: {given['path']}\n{added}*** End Patch\n"
    return "apply_patch", {"command": patch}


class World:
    """A checkout on main, a worktree on a feature branch, a home, and stand-ins for gh and jira."""

    def __init__(self, root):
        self.root, self.main, self.feature = root, root / "main", root / "feature"
        self.environ = {"HOME": str(root / "home"), "PATH": f"{root}/bin:{os.defpath}"}
        self.environ["TMPDIR"] = str(root / "tmp")
        self.write("main/README.md")
        self.git("init", "-b", "main")
        self.git("add", ".")
        self.git("-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-m", "a")
        self.git("worktree", "add", "-b", "feat/work", str(self.feature))
        self.write("main/.git/info/exclude", "debug.log\n")
        self.write("feature/jobs.cron", "0 9 * * * claude -p go\n")
        for name in ("feature/private/plan.md", "home/.ssh/config"):
            self.write(name)
        self.write("feature/.env", "TOKEN=text\n")
        self.write("feature/settings.sh", "export MODE=fast\n")
        self.write("feature/.modelbind/receipts/a.json", "{}")
        self.write("home/.gem/credentials")
        self.write("feature/src/credentials/index.ts")
        (self.feature / "docs").mkdir()
        (self.feature / "docs/harmless-link").symlink_to("../.env")
        (self.feature / "into-main").symlink_to(self.main / "README.md")
        self.write(
            "bin/gh",
            '#!/bin/sh\n[ "$PR" = error ] && exit 1\n[ "$PR" = merged ] && echo 1 || echo 0\n',
        ).chmod(0o755)
        self.write("bin/jira", "#!/bin/sh\necho 'verbs: get, transition'\n").chmod(0o755)

    def write(self, name, text="text\n"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *args):
        subprocess.run(
            ["git", *args], cwd=self.main, env=self.environ, check=True, capture_output=True
        )

    def judge(self, lane="claude", *, pr="", keys=None, **changes):
        policy = GuardPolicy(
            enabled=GUARDS,
            keys=GuardKeys(**keys or {}),
            project=self.feature,
            environ=self.environ | {"PR": pr},
        )
        return Judge(CLIS[lane].hooks.tool_call, evolve(policy, **changes))

    def denial(self, judge, tool, given, cwd=None):
        payload = {"tool_name": tool, "tool_input": given, "cwd": str(cwd or self.feature)}
        decision = judge.decide(json.dumps(payload).encode())
        return decision if isinstance(decision, Denial) else None

    def guard(self, command, cwd=None, **options):
        """The guard that denies a shell command, if any."""
        denial = self.denial(self.judge(**options), "Bash", {"command": command}, cwd)
        return denial and denial.guard

    native = staticmethod(native)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(Path(tmp_path_factory.mktemp("world")).resolve())


@pytest.fixture
def own_world(tmp_path):
    """For a test that changes it."""
    return World(tmp_path.resolve())

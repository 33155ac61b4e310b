"""The full stress of execute-phase. It takes many minutes; name parts to run only those.

    python tests/benchmarks/stress_phase.py [crowd] [steps] [disk]

`disk` mounts small file systems, so run it under `unshare --mount --map-root-user`.
"""

import random
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from router.scripted.stage import staged
from tests.benchmarks.paired import report
from tests.engine import stress
from tests.gsd.project import Project


@contextmanager
def project_on_stage():
    with staged({}) as stage:
        yield Project(stage)


def crowd():
    with project_on_stage() as project:
        kills, codes = stress.stress(project, plans=200, jobs=32, kills=100, seed=1, longest=6)
        figure = f"{kills} kills, {len(project.receipts)} receipts, then {len(codes)} runs to end"
        report("200 unruly plans at `--jobs 32`: nothing lost", figure)


def steps():
    """A kill after each git command of a one-plan phase in turn."""
    for worktrees in (True, False):
        for number in count(1):
            with project_on_stage() as project:
                names = stress.write_plans(project, 1, random.Random(0), idle_seconds=60)
                project.configure(workflow={"use_worktrees": worktrees, "test_command": "true"})
                project.git("commit", "-qm", "Configure", ".planning")
                if project.start("git", number).wait() != -signal.SIGKILL:
                    break
                assert project.run(verify=True).exit_code == 0, number
                stress.check(project, names)
        where = "worktree" if worktrees else "in place"
        report(f"A kill after each git command, {where}: nothing lost", f"{number - 1} kills")


def disk():
    """Each place that a run writes to fills up, at several points; and a read-only store."""
    failed = 0
    cases = [(place, kb) for place in ("store", "git", "worktrees") for kb in range(0, 160, 12)]
    for place, free_kb in [*cases, ("store", None)]:
        with project_on_stage() as project:
            names = stress.write_plans(project, 1, random.Random(0), idle_seconds=60)
            folder = {
                "store": project.path / ".modelbind",
                "git": project.path / ".git",
                "worktrees": Path(project.stage.environ["XDG_STATE_HOME"]),
            }[place]
            with _cramped(folder, free_kb) as make_room:
                failed += project.start("never", "-").wait() != 0
                make_room()
                assert stress.finish(project, 4)[-1] == 0, (place, free_kb)
                stress.check(project, names)
    report("A full disk or read-only store: nothing lost", f"{failed} runs failed, then resumed")


@contextmanager
def _cramped(folder, free_kb):
    def run(*argv):
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout

    folder.mkdir(parents=True, exist_ok=True)
    original = folder.rename(folder.parent.parent / "original")
    folder.mkdir()
    run("mount", "-t", "tmpfs", "tmpfs", folder)
    try:
        run("cp", "-a", f"{original}/.", folder)
        used = int(run("df", "--output=used", "-k", folder).split()[-1])
        limit = "ro" if free_kb is None else f"size={max(4, used + free_kb)}k"
        run("mount", "-o", f"remount,{limit}", folder)
        yield lambda: run("mount", "-o", "remount,rw,size=100m", folder)
    finally:
        run("umount", "--lazy", folder)


def main():
    for part in (crowd, steps, disk):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()


if __name__ == "__main__":
    main()

"""A phase of unruly agents, killed again and again, and what must hold when it has ended."""

import random
import signal
import subprocess
from collections import Counter
from contextlib import suppress

import psutil

from tests.gsd.project import PHASE

FAULTS = {
    "none": "pass",
    "crash": "os.kill(os.getpid(), 9)",
    "hang": "subprocess.Popen(['sleep', '600'], start_new_session=True); time.sleep(600)",
    "flood": "[turn(text='x' * 100_000) for _ in range(200)]",
    "conflict": "write('contested.txt')",
    "limit": "rate_limit(1)",
}
# Each start leaves a file that must reach the user's branch, whatever happens next.
DO = """
import fcntl
try:
    fcntl.flock(held := (shared / name).open("w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except OSError:
    log("joined")
if merge := re.search("`git merge (\\\\S+)`", prompt):
    sh(f"git merge --abort; git merge -q --no-edit -X ours {{merge[1]}}")
write(f"starts/{{name}}-{{os.getpid()}}"); log("wrote")
assert all(Path(f"{{other}}.txt").exists() for other in {after})
if once(): {fault}
work(); summarize(); {commit}
"""


def write_plans(project, count, rng, idle_seconds):
    names = [f"03-{number:03}" for number in range(count)]
    faults = rng.sample([*FAULTS.values()] * count, count) if count > 12 else [*FAULTS.values()] * 2
    for at, (name, fault) in enumerate(zip(names, faults, strict=False)):
        after = rng.sample(names[:at], 1) if at and rng.random() < 0.3 else []
        do = DO.format(after=after, fault=fault, commit=rng.choice(["commit()", "pass"]))
        project.plan(name, do, depends_on=after, wave=1)
    project.write("modelbind.toml", f"idle_timeout = {idle_seconds}")
    project.configure(workflow={"test_command": "test -f README.md"})
    project.write(".planning/ROADMAP.md", "### Phase 3\n" + "".join(f"- [ ] {n}\n" for n in names))
    project.commit()
    project.write("README.md", "The user's own edit.\n")
    return names


def run_with_kills(project, kills, jobs, rng, longest):
    """Returns how many kills hit a live run. Half come by the clock, half after a git command."""
    hits = 0
    while hits < kills:
        by_clock = hits % 2
        trigger = ("never", "-") if by_clock else ("git", rng.randint(1, int(longest * 40)))
        process = project.start(*trigger, jobs)
        with suppress(subprocess.TimeoutExpired):
            process.wait(rng.uniform(0.3, longest) if by_clock else None)
        process.kill()
        if process.wait() == 0:
            break
        hits += process.returncode == -signal.SIGKILL
    return hits


def finish(project, jobs):
    """Returns the exit code of each run that it took."""
    codes = []
    while 0 not in codes and len(codes) < 40:
        codes.append(project.start("never", "-", jobs).wait())
    return codes


def check(project, names):
    assert Counter(project.merges).keys() == {*names, "verification"}
    assert all(project.merges.count(name) == 1 for name in names)
    files = set(project.git("ls-files").splitlines())
    assert all({f"{name}.txt", f"{PHASE}/{name}-SUMMARY.md"} <= files for name in names)
    assert {f"starts/{e['plan']}-{e['pid']}" for e in project.events("wrote")} <= files
    assert project.events("joined") == [] and leftovers(project) == []
    assert project.is_tidy() and project.status == [" M README.md"]
    assert project.read("README.md") == "The user's own edit.\n"
    assert project.read(".planning/ROADMAP.md").count("[x]") == len(names)
    receipts = project.receipts
    assert "running" not in {receipt.outcome for receipt in receipts}
    good = [r for r in receipts if r.outcome == "succeeded" and r.phase.plan]
    assert sorted(receipt.phase.plan for receipt in good) == names
    history = project.git("log", "--format=%H %(trailers:key=Modelbind-Receipt,valueonly)")
    assert all(f"{receipt.phase.merge_commit} {receipt.id}" in history for receipt in good)


def leftovers(project):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SHARED") == str(project.shared):
                found.append(process.cmdline())
    return found


def stress(project, *, plans, jobs, kills, seed, longest=3.0, idle_seconds=10):
    rng = random.Random(seed)
    names = write_plans(project, plans, rng, idle_seconds)
    hits = run_with_kills(project, kills, jobs, rng, longest)
    codes = finish(project, jobs)
    assert codes[-1] == 0, codes
    check(project, names)
    return hits, codes

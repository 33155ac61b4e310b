"""Ctrl-C, `kill -9` and failing disks, each followed by the same command."""

import errno
import shutil
import signal

import pytest

from receipts.storage.store import Store
from router.errors import ModelbindError
from tests.engine.stress import stress
from tests.gsd.project import DO_IT, PHASE, is_alive, wait_for

pytestmark = pytest.mark.slow

STATES = ("preparing", "running", "collecting", "reviewing", "merging", "recording", "cleaning")
HANG_ONCE = f"if once(): write('half.txt'); signal('up'); time.sleep(600)\n{DO_IT}"


@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
@pytest.mark.parametrize("state", [*STATES, "done"])
def test_a_kill_at_each_step_is_resumed(project, state, worktrees):
    project.plan("03-01", "work(); summarize()")
    project.configure(workflow={"use_worktrees": worktrees, "test_command": "true"})
    project.write(".gitignore", "" if worktrees else ".planning/")
    project.commit()
    project.write("mine.txt", "mine")
    project.git("add", "mine.txt")

    assert project.start("state", state).wait() == -signal.SIGKILL
    assert project.run().exit_code == 0

    assert project.merges == project.started == ["03-01"]
    assert project.has("03-01.txt") and project.has(f"{PHASE}/03-01-SUMMARY.md")
    assert project.is_tidy() and project.status == ["A  mine.txt"]
    assert [(r.outcome, r.phase.gate) for r in project.receipts] == [("succeeded", "passed")]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
def test_an_agent_cut_short_is_ended_and_its_work_goes_on(project, stop, code, worktrees):
    project.plan("03-01")
    project.plan("03-02", HANG_ONCE, depends_on=["01"])
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()
    first = project.start("never", "-")
    wait_for(project.shared / "up")
    with pytest.raises(ModelbindError, match=f"process {first.pid} ") as second:
        project.run()
    assert second.value.exit_code == 75
    first.send_signal(stop)
    assert first.wait() == code
    leftover = project.events("start")[1]["pid"]
    assert is_alive(leftover) == (stop == signal.SIGKILL)

    def alone(event):
        assert not is_alive(leftover)

    assert project.run(alone).exit_code == 0
    assert project.started == ["03-01", "03-02", "03-02"] and project.has("half.txt")
    assert [r.outcome for r in project.receipts] == ["succeeded", "interrupted", "succeeded"]
    assert len({r.phase.run_id for r in project.receipts}) == 1 and project.is_tidy()


def test_a_kill_before_the_verifier_does_not_skip_it(project):
    project.plan("03-01")
    project.write(f"{PHASE}/03-VERIFICATION.md", "---\nstatus: passed\n---\nOf older work.")
    project.commit()
    project.start("state", "done").wait()
    assert project.run(verify=True).exit_code == 0
    assert project.started == ["03-01", "verification"]


def test_a_worktree_that_was_deleted_comes_back_from_its_branch(project):
    project.plan("03-01", "write('first.txt') if once() else summarize()")
    project.commit()
    project.run()
    shutil.rmtree(project.worktrees[0])
    assert project.run().exit_code == 0 and project.has("first.txt") and project.is_tidy()


@pytest.mark.parametrize("writes", [0, 1, 2, 3])
def test_a_store_that_stops_taking_writes_loses_nothing(project, monkeypatch, writes):
    project.plan("03-01", "work(); summarize()")
    project.commit()
    save, left = Store.save, iter(range(writes))

    def failing(*args):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return save(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "save", failing)
        assert project.run().exit_code == 1
    assert project.run().exit_code == 0
    assert project.merges == ["03-01"] and project.is_tidy()
    assert [r.outcome for r in project.receipts].count("succeeded") == 1


def test_unruly_agents_and_random_kills_lose_nothing(project):
    kills, _ = stress(project, plans=12, jobs=6, kills=5, seed=1, longest=2, idle_seconds=3)
    assert kills == 5

"""The async functions, their events, and what cancelling them leaves behind."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import attrs
import pytest

import router
from receipts import Store
from router import Exit, Status
from tests.gsd.project import DO_IT, is_alive, states

# It ignores the first request to stop, so the clean-up takes long enough to be cancelled again.
STUBBORN = """
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("pid", "w").write(str(os.getpid()))
turn()
time.sleep(600)
"""
TOOL_CALL = """
assert allowed("Bash", command="ls")
call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
emit(type="assistant", message={"model": model, "content": [call]})
turn(text="Listed.")
finish()
"""
HANGS_ONCE = f"if once(): write('half.txt'); turn(); time.sleep(600)\n{DO_IT}"


async def cancel_when(event_type, call, times=1):
    """Start `call(watch)`, and cancel it when it sends an event of this type."""
    sent = asyncio.Event()
    task = asyncio.create_task(call(lambda event: isinstance(event, event_type) and sent.set()))
    async with asyncio.timeout(60):
        await sent.wait()
    for _ in range(times):
        task.cancel()
        await asyncio.sleep(0.02)
    with suppress(asyncio.CancelledError):
        await task
    assert task.cancelled()


def test_a_run_sends_its_events_in_order(stage, stand_in):
    stand_in(TOOL_CALL)
    stage.write("modelbind.toml", 'proof = "command"')
    events = []
    run = asyncio.run(router.adispatch(stage.config(), "executor", "List", watch=events.append))

    first, *middle, last = events
    assert isinstance(first, router.RunStarted)
    assert (first.receipt.id, first.receipt.outcome) == (run.receipt.id, "running")
    assert middle == [
        router.ModelSeen("sonnet", "main"),
        router.ToolStarted("Bash ls"),
        router.AgentSpoke("Listed."),
    ]
    assert last == router.RunFinished(run.receipt)
    assert last.receipt.outcome == "succeeded"
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        middle[0].text = "changed"


def test_many_runs_share_one_loop(stage, stand_in):
    stand_in(
        "import time\nopen(prompt, 'w').close()\n"
        "while not all(map(os.path.exists, 'abc')): time.sleep(0.01)\nfinish(prompt)"
    )

    async def three():
        calls = (router.adispatch(stage.config(), "executor", name, timeout=60) for name in "abc")
        return await asyncio.gather(*calls)

    assert [run.answer for run in asyncio.run(three())] == ["a", "b", "c"]


@pytest.mark.parametrize("times", [1, 5], ids=["once", "again and again"])
def test_cancelling_a_run_ends_its_agent_and_stores_its_receipt(
    stage, stand_in, monkeypatch, times
):
    monkeypatch.setattr("router.system.processes.GRACE_SECONDS", 0.3)
    stand_in(STUBBORN)

    async def main():
        def call(watch):
            return router.adispatch(stage.config(), "executor", "Wait", watch=watch)

        await cancel_when(router.AgentSpoke, call, times)
        assert not is_alive(int((stage.project / "pid").read_text()))
        assert [receipt.outcome for receipt in Store(stage.project)] == ["interrupted"]
        assert list((stage.root / "tmp").iterdir()) == []

    asyncio.run(main())


@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
def test_cancelling_a_phase_ends_its_agents_and_keeps_their_work(project, worktrees):
    project.plan("03-01", HANGS_ONCE)
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()

    def call(watch):
        return router.aexecute_phase(project.stage.config(), 3, verify=False, watch=watch)

    async def main():
        await cancel_when(router.AgentSpoke, call, times=5)
        assert not is_alive(project.events("start")[0]["pid"])
        assert [receipt.outcome for receipt in project.receipts] == ["interrupted"]
        assert project.git("branch", "--show-current") == "main"
        return await call(None)

    assert states(asyncio.run(main())) == {"03-01": "done"}
    assert project.has("half.txt")
    assert project.is_tidy()


def test_a_phases_events_name_their_task_and_keep_what_was_true_then(project):
    project.plan("03-01")
    project.commit()
    events = []
    report = project.run(events.append)

    assert {event.task for event in events} == {"03-01"}
    changes = [event.state.status for event in events if isinstance(event, router.TaskChanged)]
    assert list(dict.fromkeys(changes)) == [
        *(Status.READY, Status.PREPARING, Status.RUNNING, Status.COLLECTING, Status.REVIEWING),
        *(Status.MERGING, Status.RECORDING, Status.CLEANING, Status.DONE),
    ]
    finished = [event.receipt for event in events if isinstance(event, router.RunFinished)]
    assert finished == report.receipts
    assert finished[0].phase.merge_commit == project.head


def test_a_phase_runs_once_at_a_time_within_one_loop(project):
    project.plan("03-01")
    project.commit()

    async def twice():
        calls = (router.aexecute_phase(project.stage.config(), 3, verify=False) for _ in range(2))
        return await asyncio.gather(*calls, return_exceptions=True)

    assert sorted(result.exit_code for result in asyncio.run(twice())) == [0, Exit.TRY_LATER]
    assert project.started == ["03-01"]


def test_in_async_code_a_preview_works_and_a_blocking_run_names_the_way(project):
    project.plan("03-01")

    async def main():
        assert states(project.preview()) == {"03-01": "ready"}
        with pytest.raises(RuntimeError, match=r"await router\.adispatch"):
            router.dispatch(project.stage.config(), "executor", "task")

    asyncio.run(main())


def run_program(stage, code):
    """Run an async program in a process of its own, where a hang can be timed out."""
    argv = [sys.executable, "-W", "error", "-c", f"import asyncio, os, router\n{code}"]
    return subprocess.run(
        argv, cwd=stage.project, env=stage.environ, capture_output=True, text=True, timeout=60
    )


def test_a_program_that_ends_just_as_its_agent_starts_does_not_hang(stage, stand_in):
    stand_in("import time; time.sleep(600)")
    done = run_program(
        stage,
        """
async def main():
    task = asyncio.create_task(router.adispatch(router.load_config(), "executor", "Wait"))
    while not os.path.isdir(".modelbind"):  # the receipt is stored just before the start
        await asyncio.sleep(0)
asyncio.run(main())
""",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [receipt.outcome for receipt in Store(stage.project)] == ["interrupted"]


@pytest.mark.slow
def test_a_program_that_ends_while_a_failure_is_handled_gives_the_checkout_back(project):
    project.plan("03-01", "work(); sys.exit(3)")
    project.configure(workflow={"use_worktrees": False})
    project.commit()
    project.write(".git/hooks/pre-commit", '#!/bin/sh\ntouch "$SHARED/hook"; sleep 1').chmod(0o755)
    project.write("mine.txt", "mine")
    project.git("add", "mine.txt")
    run_program(
        project.stage,
        """
async def main():
    task = asyncio.create_task(router.aexecute_phase(router.load_config(), 3))
    while not os.path.exists(os.environ["SHARED"] + "/hook"):
        await asyncio.sleep(0.01)
asyncio.run(main())
""",
    )
    assert project.git("branch", "--show-current") == "main"
    assert project.status == ["A  mine.txt"]


def test_a_watch_that_raises_loses_no_work_and_gives_the_checkout_back(project):
    project.plan("03-01")
    project.configure(workflow={"use_worktrees": False})
    project.commit()

    def watch(event):
        if isinstance(event, router.TaskChanged) and event.state.status == Status.REVIEWING:
            raise LookupError

    with pytest.RaisesGroup(LookupError):
        project.run(watch)
    assert project.git("branch", "--show-current") == "main"
    assert [receipt.outcome for receipt in project.receipts] == ["interrupted"]
    assert project.run().exit_code == Exit.DONE
    assert project.started == ["03-01"]


def test_a_cancellation_does_not_wait_for_a_stalled_preflight(project):
    project.plan("03-01")
    project.commit()
    project.program.write_text('#!/bin/sh\ntouch "$SHARED/asked"; exec sleep 600')

    async def main():
        task = asyncio.create_task(router.aexecute_phase(project.stage.config(), 3))
        while not (project.shared / "asked").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        return await asyncio.wait([task], timeout=30)

    _, still_running = asyncio.run(main())
    assert not still_running


@pytest.mark.slow
def test_two_phases_that_deliver_at_once_leave_the_users_index_whole(project):
    for number in "45":
        project.plan(f"0{number}-01", phase=f".planning/phases/0{number}-any")
    project.commit()
    # The first fast-forward is held up after git has checked it, and before it moves the branch.
    hook = f"""#!/bin/sh
[ "$1 $PWD" = "committed {project.path}" ] && grep -q ORIG_HEAD && mkdir "$SHARED/held" && sleep 2
exit 0
"""
    project.write(".git/hooks/reference-transaction", hook).chmod(0o755)

    async def both():
        config = project.stage.config()
        return await asyncio.gather(*(router.aexecute_phase(config, n, verify=False) for n in "45"))

    assert sorted(report.exit_code for report in asyncio.run(both())) == [0, Exit.TRY_LATER]
    assert project.status == []

"""Faults that need a stand-in: hangs, floods, crashes and signals."""

import json
import os
import signal
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from receipts.storage.liveness import state
from receipts.storage.store import Store
from router.scripted.provider import Step
from tests.conftest import MODELBIND

pytestmark = pytest.mark.slow

# Deaf to SIGTERM and in a session of its own, as a daemon is.
LEAVE_A_CHILD = """
import subprocess, time
child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 300"], start_new_session=True)
open("pid", "w").write(f"{child.pid}\\n")
"""


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("router.runs.supervisor.LINGER_SECONDS", 0.3)
    monkeypatch.setattr("router.system.processes.GRACE_SECONDS", 0.3)


def lives(process):
    try:
        return process.is_running() and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def child_is_gone(stage):
    try:
        return psutil.Process(int((stage.project / "pid").read_text())).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("then", ["pass", "time.sleep(300)"])
def test_a_result_is_kept_and_leftovers_are_ended(stage, stand_in, dispatch, then):
    stand_in(f"{LEAVE_A_CHILD}\nfinish('kept'); {then}")
    run = dispatch()
    assert (run.receipt.outcome, run.answer) == ("succeeded", "kept")
    assert child_is_gone(stage)


@pytest.mark.parametrize(
    ("body", "limit", "kind"),
    [
        ("time.sleep(300)", {"idle_timeout": 2}, "idle"),
        ("while True: turn(); time.sleep(0.05)", {"timeout": 2}, "timeout"),
    ],
)
def test_a_time_out_ends_the_tree_and_leaves_a_receipt(
    stage, stand_in, dispatch, body, limit, kind
):
    stand_in(f"{LEAVE_A_CHILD}\nturn()\n{body}")
    dispatch(**limit)
    (receipt,) = Store(stage.project)
    assert (receipt.outcome, receipt.failure.kind) == ("timed_out", kind)
    assert receipt.layers.diagnostics.evidence.reports[0].model == "sonnet"
    assert child_is_gone(stage)


@pytest.mark.real
@pytest.mark.parametrize(
    ("model", "number"),
    [("sonnet", signal.SIGINT), ("gpt-5.5", signal.SIGHUP), ("hermes/x", signal.SIGTERM)],
)
def test_a_signal_ends_the_real_tree_and_leaves_a_receipt(stage, model, number):
    stage.provider.play([Step(shell="touch started; sleep 301")])
    argv = [MODELBIND, "run", "executor", "task", "--model", model, "--json"]
    with subprocess.Popen(
        argv,
        cwd=stage.project,
        env=stage.environ,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not (stage.project / "started").exists():
            assert process.poll() is None
            time.sleep(0.05)
        assert [receipt.outcome for receipt in Store(stage.project)] == ["running"]
        tree = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert json.load(process.stdout)["outcome"] == "interrupted"
    assert process.returncode == 130
    assert not any(map(lives, tree))


@pytest.mark.real
@pytest.mark.parametrize("model", ["sonnet", "gpt-5.5", "hermes/x"])
def test_a_kill_of_modelbind_leaves_no_agent_and_no_private_folder(stage, model):
    stage.provider.play([Step(shell="touch started; sleep 301")])
    argv = [MODELBIND, "run", "executor", "task", "--model", model]
    with subprocess.Popen(argv, cwd=stage.project, env=stage.environ, process_group=0) as process:
        while not (stage.project / "started").exists():
            assert process.poll() is None
            time.sleep(0.05)
        tree = psutil.Process(process.pid).children(recursive=True)
        (folder,) = (stage.root / "tmp").glob("modelbind-*")
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while any(map(lives, tree)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not folder.exists()
    assert [state(receipt) for receipt in Store(stage.project)] == ["abandoned"]


def test_a_kill_also_ends_an_unmarked_orphan_and_removes_a_sandbox(stage, stand_in):
    orphan = "env -i sleep 300 & echo $! > pid"
    stand_in(f"import os, time; os.system({orphan!r}); time.sleep(1); os.kill(os.getppid(), 9)")
    argv = [MODELBIND, "run", "executor", "task", "--sandbox"]
    assert subprocess.run(argv, cwd=stage.project, env=stage.environ).returncode == -9
    deadline = time.monotonic() + 60
    while any((stage.root / "tmp").iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert child_is_gone(stage)


def test_a_finished_run_leaves_no_process_of_its_own(stand_in, dispatch):
    stand_in("finish()")
    before = psutil.Process().children()
    assert dispatch().exit_code == 0
    assert psutil.Process().children() == before


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("turn('<synthetic>'); finish('API Error', is_error=True)", "cli-error"),
        ("turn()", "cli-error"),
        ("finish(); sys.exit(3)", "cli-error"),
        ("finish(); turn()", "cli-error"),
        ("finish(subtype='error_max_turns')", "limit-reached"),
        ("finish(permission_denials=[{'tool_name': 'Write'}])", "denied-tools"),
    ],
)
def test_only_a_clean_final_event_is_success(stand_in, dispatch, body, kind):
    stand_in(body)
    receipt = dispatch().receipt
    assert (receipt.outcome, receipt.runtime_enforced) == ("failed", "unknown")
    assert receipt.failure.kind == kind


def test_a_stalled_or_logged_out_run_leaves_its_siblings_alone(stage, stand_in, dispatch):
    lost = "Your access token could not be refreshed because your refresh token was already used."
    stand_in(
        f"""
import time
open("starts", "a").write(model + "\\n")
if prompt == "stall": time.sleep(300)
if prompt == "race": emit(type="turn.failed", error=dict(message={lost!r})); sys.exit(1)
for _ in range(40): emit(type="turn.started"); time.sleep(0.1)
emit(type="item.completed", item=dict(type="agent_message", text="done"))
emit(type="turn.completed")
""",
        "codex",
    )
    with ThreadPoolExecutor(4) as pool:
        tasks = ("work", "stall", "race", "work")
        runs = pool.map(lambda task: dispatch("gpt-5.5", task, idle_timeout=3), tasks)
    kinds = [run.receipt.failure and run.receipt.failure.kind for run in runs]
    assert kinds == [None, "idle", "auth", None]
    assert (stage.project / "starts").read_text().split() == ["gpt-5.5"] * 4


def test_a_run_whose_receipt_cannot_be_stored_fails_and_keeps_its_answer(stand_in, dispatch):
    stand_in("import shutil; shutil.rmtree('.modelbind'); open('.modelbind', 'w'); finish('kept')")
    run = dispatch()
    assert (run.exit_code, run.answer) == (1, "kept")


def test_one_huge_line_is_parsed(stand_in, dispatch):
    stand_in("sys.stdout.buffer.write(b'\\xff not json\\n'); finish('é' * 5_000_000)")
    assert dispatch().answer == "é" * 5_000_000


def test_memory_does_not_grow_with_output(stand_in, dispatch):
    stand_in("for _ in range(2000): turn(text='x' * 100_000)\nfinish()")
    tracemalloc.start()
    outcome = dispatch().receipt.outcome
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert outcome == "succeeded"
    assert peak < 20_000_000  # of 200 MB printed


def test_the_transcript_is_private_redacted_and_only_on_request(stage, stand_in, dispatch):
    stage.environ["DEPLOY_TOKEN"] = "planted-secret-value"
    stand_in(
        "import time; print('before planted-sec', end='', flush=True); time.sleep(0.1)\n"
        "print('ret-value after'); finish()"
    )
    dispatch()
    assert len(list((stage.project / ".modelbind").rglob("*.*"))) == 2  # a receipt, .gitignore
    dispatch(transcript=(path := stage.root / "transcript"))
    assert "planted" not in path.read_text()
    assert path.read_text().startswith("before ")
    assert path.stat().st_mode & 0o777 == 0o600

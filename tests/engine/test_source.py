"""The engine, run from a list in memory. Nothing here is GSD's."""

import asyncio
import subprocess
import sys

import pytest

from receipts.records import Failure
from router.engine.binder import Options
from router.engine.execute import execute
from router.engine.preview import preview_tasks
from router.engine.source import ProgressUpdate, Review, TaskList, TaskSource
from router.engine.task import VERIFICATION, Status, Task, TaskKind, TaskState
from router.errors import Exit, ModelbindError

AGENT = """
import os
command = prompt.splitlines()[0]
retry = "1" if "earlier attempt" in prompt else ""
assert allowed("Bash", command=command)
subprocess.run(command, shell=True, check=True, env=os.environ | {"RETRY": retry})
turn()
finish()
"""


class Commands(TaskSource):
    """Each task's prompt is a shell command, which the stand-in agent runs."""

    name = key = location = "chores"

    def __init__(self, *tasks):
        self.commands = {task.id: command for task, command in tasks}
        self.all, self.statuses = [task for task, _ in tasks], {}

    def tasks(self, unfinished):
        return TaskList(
            [TaskState(one, self.statuses.get(one.id, Status.WAITING)) for one in self.all]
        )

    def prompt(self, task, retry):
        return f"{self.commands[task.id]}\n{retry}"

    def progress(self, report):
        """A real source would return how to write this into a file."""
        self.statuses = {one.id: one.status for one in report.work if one.status == Status.DONE}


def task(name, command, **fields):
    return Task(id=name, agent="executor", **fields), command


@pytest.fixture
def run(stage, stand_in):
    stand_in(AGENT)
    stage.write("modelbind.toml", 'workflow.test_command = "test ! -e broken"')
    stage.commit("Add a test")
    return lambda source: asyncio.run(execute(stage.config(), source, Options()))


def statuses(report):
    return {state.id: state.status for state in report.tasks}


@pytest.mark.parametrize("worktrees", ["true", "false"])
def test_tasks_run_in_order_and_are_tested_and_delivered(stage, run, worktrees):
    stage.write("modelbind.toml", f'[workflow]\ntest_command = "true"\nuse_worktrees = {worktrees}')
    stage.commit("Choose the place")

    report = run(
        Commands(
            task("both", "cat a b > both", depends_on=("a", "b")),
            task("a", "echo 1 > a"),
            task("b", "echo 2 > b", model="opus"),
        )
    )

    assert report.exit_code == Exit.DONE
    assert [(state.id, state.result, state.model) for state in report.tasks] == [
        ("a", "passed", "sonnet"),
        ("b", "passed", "opus"),
        ("both", "passed", "sonnet"),
    ]
    assert (stage.project / "both").read_text() == "1\n2\n"
    assert stage.git("ls-files").split() == ["README.md", "a", "b", "both", "modelbind.toml"]
    assert stage.git("status", "--porcelain") == ""
    assert stage.git("branch", "--format=%(refname:short)") == "main"
    assert [receipt.outcome for receipt in report.receipts] == ["succeeded"] * 3


def test_tasks_that_share_a_file_take_turns(stage, run):
    source = Commands(*(task(name, f"echo {name} >> log", files=("log",)) for name in "abc"))
    assert run(source).exit_code == Exit.DONE
    assert (stage.project / "log").read_text().split() == ["a", "b", "c"]


def test_a_failed_task_blocks_its_dependants_and_is_repaired_by_the_next_run(stage, run):
    source = Commands(
        task("bad", 'touch good broken; test -z "$RETRY" || rm broken'),
        task("later", "touch later", depends_on=("bad",)),
        task("other", "echo once >> other"),
    )

    first = run(source)
    assert statuses(first) == {"bad": "failed", "later": "blocked", "other": "done"}
    assert first.exit_code == Exit.FAILED
    assert not (stage.project / "good").exists()

    second = run(source)
    assert statuses(second) == {"bad": "done", "later": "done", "other": "done"}
    assert (stage.project / "other").read_text() == "once\n"
    assert second.receipts[-1].phase.expected == ["bad", "later"]
    assert stage.git("ls-files", "good", "broken", "later").split() == ["good", "later"]


def test_the_engines_messages_use_the_sources_words(run):
    failure = run(Commands(task("a", "rm README.md"))).tasks[0].failure
    assert failure.message == "it deleted README.md, which the task does not list"
    assert failure.fix.startswith("if that is meant, add it to the task's files.")


def test_a_verifying_task_gives_a_verdict_and_changes_no_code(stage, run):
    class Verified(Commands):
        def review(self, task, work):
            return Review(task, verdict="good" if (work.project / "b").exists() else "incomplete")

        def verdict_failure(self, task, verdict):
            return Failure(kind="gaps-found", message=verdict, exit_code=Exit.FAILED)

    verifier = task(VERIFICATION, "touch broken", kind=TaskKind.VERIFY)
    report = run(Verified(task("a", "touch a"), verifier))

    assert (report.verdict, report.exit_code) == ("incomplete", Exit.FAILED)
    assert report.verifier.waits_for == {"a": "all tasks first"}
    assert stage.git("ls-files", "a", "broken") == "a"


def test_a_verifying_task_with_no_verdict_fails(run):
    report = run(Commands(task(VERIFICATION, "true", kind=TaskKind.VERIFY)))
    assert (report.verifier.failure.kind, report.exit_code) == ("no-verdict", Exit.FAILED)


def test_a_sources_progress_is_committed_with_the_work(stage, run):
    class Ticked(Commands):
        def progress(self, report):
            def rewrite(files):
                return {path: content + b"a is done\n" for path, content in files.items()}

            return ProgressUpdate(paths=["README.md"], message="Tick", rewrite=rewrite)

    assert run(Ticked(task("a", "touch a"))).exit_code == Exit.DONE
    assert stage.git("show", "HEAD:README.md") == "# Sample\na is done"
    assert stage.git("status", "--porcelain") == ""


def test_work_that_is_merged_but_not_delivered_is_not_done_again(stage, run):
    stage.write("a", "The user's own file is in the way.")
    assert run(Commands(task("a", "echo once >> a"))).exit_code == Exit.TRY_LATER
    (stage.project / "a").unlink()
    assert run(Commands(task("a", "echo once >> a"))).exit_code == Exit.DONE
    assert (stage.project / "a").read_text() == "once\n"


def test_a_preview_changes_nothing(stage, run):
    source = Commands(task("a", "touch a"), task("b", "touch b", depends_on=("a",), weight=2))
    report = preview_tasks(stage.config(), source, Options())
    assert statuses(report) == {"a": "ready", "b": "waiting"}
    assert report.critical_path == ("a", "b")
    assert stage.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([task("a", "", depends_on=("b",)), task("b", "", depends_on=("a",))], "in a cycle"),
        ([task("a", ""), task("a", "")], "the task a is defined twice"),
        ([task("a", "", depends_on=("b",))], "waits for b, which does not exist"),
        ([task("integration", "")], "uses for its own branch"),
        ([task("verification", "")], "uses for its own branch"),
        ([task("check", "", kind=TaskKind.VERIFY)], "its id must be verification"),
    ],
)
def test_an_unsound_graph_is_refused(run, tasks, message):
    with pytest.raises(ModelbindError, match=message) as refusal:
        run(Commands(*tasks))
    assert refusal.value.exit_code == Exit.BAD_DATA


def test_the_engine_loads_no_module_of_gsd():
    code = "import sys, router.engine.execute; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "router.engine.attempt" in loaded
    assert [name for name in loaded if name.startswith("router.gsd")] == []

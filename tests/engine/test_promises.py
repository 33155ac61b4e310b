"""Rule 4: a plan's files and checks are compared with what its agent did."""

import pytest

from router.engine import promises
from router.engine.source import Documents
from router.engine.task import Task
from router.errors import ModelbindError
from tests.gsd.project import DO_IT, PHASE, plan_of

EXPLAINED = "summarize('## Deviations from Plan\\n- {}\\n## Self-Check: PASSED')"


def unkept(files, merged=("other.py",), present=(), unmerged=(), denied=(), deletes=()):
    task = Task(id="a", agent="executor", files=files, deletes=deletes, output="SUMMARY.md")
    found = promises.unkept_files(
        task,
        Documents(),
        exists=present.__contains__,
        merged=merged,
        unmerged=unmerged,
        denied=denied,
    )
    return [(one.text, one.binding) for one in found]


@pytest.mark.parametrize(
    ("files", "facts", "expected"),
    [
        (("a.py",), {"merged": ["a.py"], "present": ["a.py"]}, []),
        (("a.py",), {"merged": ["a.py"]}, [("a.py was deleted", False)]),
        (("src", "lib/*.py"), {"merged": ["src/a.py", "lib/b.py"]}, []),
        (("SUMMARY.md",), {"merged": ["SUMMARY.md"]}, []),
        (("a.py",), {}, [("a.py is absent", True)]),
        (("a.py",), {"present": ["a.py"]}, [("a.py did not change", False)]),
        (("*.sql",), {}, [("*.sql did not change", False)]),
        (("a.py",), {"deletes": ("a.py",)}, []),
        (
            ("a.py",),
            {"deletes": ("a.py",), "merged": ["a.py"], "present": ["a.py"]},
            [("a.py was not deleted", False)],
        ),
        (
            (".npmrc",),
            {"present": [".npmrc"], "denied": [".npmrc"]},
            [("the write to .npmrc was denied", True)],
        ),
        ((".npmrc",), {"merged": [".npmrc"], "present": [".npmrc"], "denied": [".npmrc"]}, []),
        (
            ("a.db",),
            {"merged": [], "unmerged": ["a.db"], "present": ["a.db"]},
            [("a.db was written, but is ignored or withheld", False)],
        ),
        (("~/x",), {}, [("~/x is outside the project, and was not checked", False)]),
    ],
)
def test_listed_files_are_compared_with_what_changed(files, facts, expected):
    assert unkept(files, **facts) == expected


def test_a_summary_alone_is_no_work_though_the_files_exist():
    with pytest.raises(ModelbindError, match=r"changed none of a\.py"):
        unkept(("a.py",), merged=["SUMMARY.md"], present=["a.py"])


def with_checks(project, *commands, do=DO_IT, **keys):
    file = project.plan("03-01", do, **keys)
    tasks = (
        f"<task><name>Task {at}: Step</name><verify><automated>{it}</automated></verify></task>"
        for at, it in enumerate(commands, 1)
    )
    file.write_text(file.read_text() + "\n".join(tasks))
    return project.commit()


def test_an_unkept_promise_goes_back_to_the_agent_and_an_explained_one_is_reported(
    project, modelbind
):
    explain = EXPLAINED.format("b.py was not needed, and Task 1 cannot pass")
    do = f"write('a.py'); summarize() if once() else {explain}"
    before = with_checks(
        project,
        "echo lacks b &amp;&amp; test -f b.py",
        "Look at the page in a browser",
        do=do,
        files_modified=["a.py", "b.py", "README.md"],
    )
    failure = plan_of(project.run()).failure
    assert (failure.kind, project.head) == ("unkept-promise", before)
    assert "- b.py\n" in project.events()[0]["prompt"]
    assert "- echo lacks b && test -f b.py\n" in project.events()[0]["prompt"]

    done = modelbind("execute-phase", "3")

    assert done.returncode == 0 and "b.py is absent" in project.events("start")[1]["prompt"]
    told = (done.stdout, project.events()[-1]["prompt"], modelbind("receipts", "verify").stdout)
    for text in (" ".join(text.split()) for text in told):
        assert "b.py is absent; the agent explains it" in text
        assert "README.md did not change" in text
        assert "of Task 1: Step exited with 1; the agent explains it" in text
        assert "of Task 2: Step was skipped" in text


def test_a_failing_check_fails_the_plan_unless_checks_are_off(project):
    with_checks(project, "echo lacks b; test -f b.py")
    state = plan_of(project.run())
    assert state.failure.kind == "unkept-promise" and "1\nlacks b" in state.failure.message
    project.write("modelbind.toml", "workflow.plan_checks = false")
    assert project.run().exit_code == 0 and project.started == ["03-01"]


def test_checks_run_confined_in_the_workspace_and_leave_nothing_behind(project, modelbind):
    commands = (
        f"cd {project.path} &amp;&amp; test -f 03-01.txt",
        'false | true &amp;&amp; test "$CI" = true',
        "touch made.txt; echo more >> README.md",
        '! touch "$ELSEWHERE/escaped"',
    )
    project.stage.environ["ELSEWHERE"] = str(project.path)
    with_checks(project, *commands)
    assert "check: touch made.txt" in modelbind("execute-phase", "3", "--dry-run").stdout
    state = plan_of(project.run())
    assert (state.status, state.notes) == ("done", ())
    assert state.unkept == ("its checks rewrote README.md, which is not merged",)
    assert not project.has("made.txt") and project.status == []
    assert project.read("README.md") == "# Sample\n"


def test_an_agent_finishes_work_that_had_halted(project):
    halt = "summarize('---\\nstatus: halted\\n---\\nNeed a key.')"
    project.plan("03-01", f"work()\nif once(): {halt}\nelse: write('rest.txt'); summarize()")
    project.commit()
    assert project.run().exit_code == 75
    project.write(project.worktrees[0] / PHASE / "03-01-SUMMARY.md", "Need a key.")
    assert project.run().exit_code == 0 and project.has("rest.txt")


def test_work_that_a_person_did_is_attributed_to_no_model(project, modelbind):
    project.plan("03-01", "pass", files_modified=["a.py"])
    project.commit()
    assert project.run().exit_code == 1
    for path in ("a.py", f"{PHASE}/03-01-SUMMARY.md"):
        project.write(project.worktrees[0] / path, "By hand.")
    done = modelbind("execute-phase", "3", "--no-verify", "--json")
    assert (done.returncode, done.json["plans"][0]["model"]) == (0, None)
    outcomes = [(receipt.outcome, bool(receipt.route)) for receipt in project.receipts]
    assert outcomes == [("failed", True), ("succeeded", False)]
    assert modelbind("receipts", "verify").returncode == 76

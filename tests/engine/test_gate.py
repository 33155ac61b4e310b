"""The test gate never switches itself off, and tests that are red on purpose are not weakened."""

import signal

import pytest

from receipts import verify
from router import TaskChanged
from tests.gsd.project import DO_IT, plan_of, states, wait_for

# Each file in tests/ wants a file of the same name beside it.
SUITE = 'for test in $(ls tests); do test -f "$test" || exit 1; done'


def red(*names):
    return f"[write(f'tests/{{it}}') for it in {names}]; summarize()"


def test_a_failing_base_stops_the_run_before_any_agent(project, modelbind):
    project.write(".gitignore", "local.cfg")
    project.plan("03-01")
    project.configure(workflow={"test_command": "cat local.cfg"})
    project.commit()
    project.write("local.cfg", "")
    done = modelbind("execute-phase", "3")
    said = " ".join(done.stderr.split())
    assert (done.returncode, project.started, project.is_tidy()) == (75, [], True)
    assert "local.cfg: No such file" in said
    assert ".worktreeinclude" in said and "--allow-failing-base" in said
    assert not verify(project=project.path)

    project.write(".worktreeinclude", "local.cfg")
    assert plan_of(project.run()).gate == "passed"
    assert verify(project=project.path) and len(project.receipts) == 1


def test_a_build_with_no_tests_is_untested(project, modelbind):
    project.plan("03-01")
    project.configure(workflow={"build_command": "true"})
    project.commit()
    done, gate = modelbind("execute-phase", "3"), modelbind("receipts", "verify")
    assert (done.returncode, gate.returncode) == (0, 0)
    assert "1 untested" in done.stdout and "untested" in gate.stdout


def test_a_test_that_fails_once_is_run_again(project):
    project.plan("03-01")
    flaky = 'test "$CI" = true && { ! ls 03-01.txt || ! mkdir "$SHARED/port"; }'
    project.configure(workflow={"test_command": flaky})
    project.commit()
    report = project.run()
    assert plan_of(report).gate == "passed" and "failed once" in report.notices[0]


def test_new_tests_that_cannot_run_fail_the_plan(project):
    project.plan("03-01", f"write('Makefile', 'test:\\n\\tno-such-runner\\n'); {DO_IT}")
    project.commit()
    assert plan_of(project.run()).gate == "failed"


def test_a_kill_during_set_up_fails_the_gate_that_the_run_before_passed(project):
    project.plan("03-01")
    project.commit()
    assert project.run().exit_code == 0 and verify(project=project.path)
    project.plan("03-02")
    project.write("modelbind.toml", "worktree.setup = 'touch $SHARED/up; sleep 3'")
    project.commit()
    process = project.start("never", "-")
    wait_for(project.shared / "up")
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert not verify(project=project.path)


@pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
@pytest.mark.slow
def test_red_tests_are_delivered_with_the_plans_that_turn_them_green(project, worktrees):
    project.plan("03-01", red("a", "b"))
    for name, file in (("03-02", "a"), ("03-03", "b")):
        project.plan(name, f"open('tests/a'); write('{file}'); summarize()", depends_on=["01"])
    project.configure(workflow={"test_command": SUITE, "use_worktrees": worktrees})
    project.write(".gitignore", "" if worktrees else ".planning/")
    before = project.commit()

    report = project.run(verify=True)

    assert [state.gate for state in report.plans] == ["passed"] * 3 and project.is_tidy()
    assert len(project.started) == 4 and verify(project=project.path, phase=3)
    for commit in project.git("rev-list", "--first-parent", f"{before}..").split():
        assert project.git("ls-tree", "--name-only", commit, "a", "b", "tests").count("\n") == 2


@pytest.mark.slow
def test_red_tests_wait_unmerged_and_their_agent_is_not_asked_to_mend_them(project):
    project.plan("03-01", red("a"))
    project.plan("03-02", "write('tests/a' if once() else 'a'); summarize()", depends_on=["01"])
    project.plan("03-03")
    project.configure(workflow={"test_command": SUITE})
    project.commit()

    first = project.run()
    assert states(first) == {"03-01": "blocked", "03-02": "failed", "03-03": "done"}
    assert "03-02" in plan_of(first).failure.fix and not project.has("tests/a")

    second = project.run()
    assert second.exit_code == 0 and project.has("tests/a") and project.is_tidy()
    assert "changed tests/a, a test of 03-01" in plan_of(second, "03-02").unkept[0]
    assert project.started.count("03-01") == 1
    assert "Do not weaken" in project.events("start")[-1]["prompt"]
    assert verify(project=project.path, phase=3)


@pytest.mark.parametrize(("do", "followers"), [(f"work(); {red('a')}", 1), (red("a"), 0)])
def test_other_red_work_fails(project, do, followers):
    project.plan("03-01", do)
    if followers:
        project.plan("03-02", "write('a'); summarize()", depends_on=["01"])
    project.configure(workflow={"test_command": SUITE})
    project.commit()
    assert plan_of(project.run()).failure.kind == "gate" and project.started == ["03-01"]


STALE = {
    "build output": ("true", "mkdir -p out; cp *.src out", "os.rename('a.src', 'b.src')"),
    "generated code": ("mkdir -p out; cp *.src out", "true", "os.rename('a.src', 'b.src')"),
    "a dependency": (
        "mkdir -p node_modules; touch node_modules/$(cat package.json); ln -s node_modules out",
        "true",
        "write('package.json', 'other')",
    ),
}


@pytest.mark.parametrize(("setup", "build", "change"), STALE.values(), ids=STALE)
def test_what_an_earlier_tree_left_cannot_make_a_merge_pass(project, setup, build, change):
    project.write(".gitignore", "out\nnode_modules\n")
    project.write("a.src", "source")
    project.write("package.json", "a.src")
    workflow = {"build_command": build, "test_command": "ls out/a.src"}
    project.configure(workflow=workflow, worktree={"setup": setup})
    project.plan("03-01", f"{change}; summarize()", files_modified=["*.src", "package.json"])
    project.commit()
    assert plan_of(project.run()).gate == "failed"


def test_a_test_that_mends_files_and_fails_is_not_run_again(project):
    project.configure(workflow={"test_command": "! grep -s 03 03-01.txt || ! echo ok > 03-01.txt"})
    project.plan("03-01")
    project.commit()
    assert plan_of(project.run()).gate == "failed"


def test_a_package_that_moves_out_of_sight_makes_the_merge_untested(project):
    for folder in ("api", "cli"):
        project.write(f"{folder}/package.json", "{}")
        project.write(f"{folder}/Makefile", "test:\n\ttrue\n")
    move = "os.renames('cli', 'scripts/cli'); summarize()"
    project.plan("03-01", move, files_modified=["scripts/cli"])
    project.commit()
    report = project.run()
    assert plan_of(report).gate == "untested" and "cli are no longer found" in report.notices[0]


def behind_red_tests(project, other, check="true"):
    """03-03 follows the red tests only by its wave, and ends before 03-02 turns them green."""
    project.plan("03-01", red("a"), wave=0)
    project.plan("03-02", "wait_for('held'); write('a'); summarize()", wave=1, depends_on=["01"])
    plan = project.plan("03-03", other, wave=1)
    plan.write_text(f"{plan.read_text()}<automated>{check}</automated>")
    project.configure(workflow={"test_command": f"{SUITE}; ! ls broken"})
    project.commit()

    def watch(event):
        if isinstance(event, TaskChanged) and (event.task, event.state.status) == ("03-03", "held"):
            (project.shared / "held").touch()

    return project.run(watch)


@pytest.mark.slow
def test_a_check_that_fails_beside_red_tests_is_run_again_on_the_green_merge(project):
    report = behind_red_tests(project, DO_IT, check="test -f a")
    assert report.exit_code == 0 and plan_of(report, "03-03").unkept == ()


@pytest.mark.slow
def test_a_check_that_still_fails_there_goes_back_to_its_own_plan(project):
    first = behind_red_tests(project, "write('c' if once() else 'b'); summarize()", "test -f b")
    assert states(first) == {"03-01": "blocked", "03-02": "blocked", "03-03": "failed"}
    assert plan_of(first, "03-03").failure.kind == "unkept-promise"
    assert project.run().exit_code == 0 and project.has("b") and project.is_tidy()
    assert sorted(project.started) == ["03-01", "03-02", "03-03", "03-03"]


@pytest.mark.slow
def test_broken_work_cannot_hide_behind_red_tests(project):
    report = behind_red_tests(project, "write('broken'); summarize()")
    assert states(report) == {"03-01": "done", "03-02": "done", "03-03": "failed"}
    assert plan_of(report, "03-03").gate == "failed" and not project.has("broken")

"""A summary never reaches the checkout before its work, and an agent there loses nothing."""

from pathlib import Path

import pytest

from router.errors import TryLaterError
from tests.gsd.project import DO_IT, PHASE, plan_of, states

SUMMARY = f"{PHASE}/03-01-SUMMARY.md"


@pytest.fixture
def undelivered(project):
    project.write(".gitignore", ".planning/\n")
    project.plan("03-01")
    project.commit()
    in_the_way = project.write("03-01.txt", "mine")
    report = project.run()
    assert report.exit_code == 75 and "run the command again" in report.failure.fix
    in_the_way.unlink()
    return project


def test_undelivered_work_fails_the_gate_though_planning_is_ignored(undelivered, modelbind):
    assert not undelivered.has(SUMMARY)
    assert "merge the branch that holds it" in modelbind("receipts", "verify").stdout
    assert undelivered.run().exit_code == 0 and undelivered.started == ["03-01"]
    assert modelbind("receipts", "verify").returncode == 0


def test_work_merged_by_hand_gets_its_summary(undelivered):
    undelivered.git("merge", "--no-edit", "modelbind/03-auth/integration")
    undelivered.git("branch", "-d", "modelbind/03-auth/integration")
    assert undelivered.run().exit_code == 0 and undelivered.started == ["03-01"]
    assert undelivered.has(SUMMARY)


def test_abandoned_work_is_not_done(undelivered):
    undelivered.git("branch", "-D", "modelbind/03-auth/integration")
    assert states(undelivered.preview()) == {"03-01": "ready"}


def in_place(project, do, name="03-01", ignored="", **workflow):
    project.write(".gitignore", ignored)
    project.plan(name, do)
    project.configure(workflow={"use_worktrees": False, **workflow})
    project.commit()


def test_a_failed_plans_summary_leaves_the_checkout_under_any_name(project):
    do = f"work(); write('{SUMMARY}')"
    in_place(project, do, "03-01-login", ".planning/", test_command="! ls 03-01-login.txt")
    assert project.run().exit_code == 1
    assert states(project.preview()) == {"03-01-login": "ready"}
    project.git("branch", "-D", "modelbind/03-auth/03-01-login")
    project.plan("03-01-login", "pass")
    assert plan_of(project.run(), "03-01-login").failure.kind == "no-summary"


def test_the_users_files_outlive_an_agent_that_cleans_the_checkout(project):
    in_place(project, f"sh('git checkout -q . && git clean -fdq'); {DO_IT}")
    project.write("README.md", "edited")
    project.write("draft/idea.txt", "new")
    (note,) = plan_of(project.run()).notes
    copies = Path(note.rpartition(" ")[2])
    assert "README.md, draft/idea.txt" in note
    assert [(copies / p).read_text() for p in ("README.md", "draft/idea.txt")] == ["edited", "new"]


def test_copies_of_undisturbed_files_are_not_kept(project):
    in_place(project, DO_IT)
    project.write("idea.txt", "new")
    assert plan_of(project.run()).notes == ()
    assert len(list(project.path.rglob("idea.txt"))) == 1


def test_edits_that_may_be_the_users_are_named(project):
    in_place(project, "write('README.md'); summarize()")
    report = project.run()
    assert "leave it alone" in report.notices[0] and "README.md" in plan_of(report).notes[0]


def test_a_change_to_an_ignored_config_is_caught_in_place_too(project):
    in_place(project, f"write('.planning/config.json', '{{}}'); {DO_IT}", ignored=".planning/")
    state = plan_of(project.run())
    assert state.failure.kind == "config-changed" and "your earlier versions" in state.notes[0]


def test_a_summary_that_a_failed_agent_put_in_the_checkout_is_not_believed(project):
    project.let_agents_play_the_user()
    stray = project.path / SUMMARY
    project.plan("03-01", f"work(); write('{stray}') if once() else summarize()")
    project.commit()
    assert project.run().exit_code == 1
    assert states(project.preview()) == {"03-01": "halted"}
    assert project.run().exit_code == 75
    stray.unlink()
    assert project.run().exit_code == 0 and project.has("03-01.txt")


@pytest.mark.parametrize("worktrees", [True, False])
@pytest.mark.parametrize("ignored", ["", ".planning/"])
def test_an_agent_cannot_mark_another_plan_done(project, worktrees, ignored):
    project.plan("03-02", "pass", depends_on=["01"])
    do = f"write('{PHASE}/03-02-SUMMARY.md'); {DO_IT}"
    in_place(project, do, ignored=ignored, use_worktrees=worktrees)
    assert plan_of(project.run()).failure.kind == "overreach"
    assert states(project.preview()) == {"03-01": "ready", "03-02": "waiting"}


@pytest.mark.parametrize("ignored", ["", ".planning/"])
def test_an_agent_may_correct_an_earlier_summary(project, ignored):
    project.plan("03-02", f"write('{SUMMARY}'); {DO_IT}", depends_on=["01"])
    in_place(project, DO_IT, ignored=ignored, use_worktrees=True)
    assert project.run().exit_code == 0 and project.read(SUMMARY) == "03-02\n"


def test_a_merge_of_the_users_is_left_alone(project):
    in_place(project, DO_IT)
    project.write(".git/MERGE_HEAD", project.head)
    with pytest.raises(TryLaterError, match="in a merge"):
        project.run()


def test_a_branch_in_the_way_of_ours_is_named(project):
    in_place(project, DO_IT)
    project.git("branch", "modelbind")
    with pytest.raises(TryLaterError, match="your branch modelbind"):
        project.run()

"""Rule 5: what is delivered is a tested tree, whatever the user does to their branch meanwhile."""

import pytest

from receipts import verify
from router.system import git
from tests.gsd.project import DO_IT, PHASE, meanwhile, plan_of

CLASH = {"test_command": "! ls 03-01.txt clash"}


def commit(project, path, text="mine\n"):
    return lambda: (project.write(path, text), project.commit("Mine"))


def test_a_commit_during_the_run_is_built_on_and_the_verifier_sees_it(project):
    project.plan("03-01")
    project.configure(workflow=CLASH)
    project.commit()
    passes = "open('mine.txt'); write(target, '---\\nstatus: passed\\n---')"
    project.write(project.shared / "verifier", passes)
    report = project.run(meanwhile(commit(project, "mine.txt")), verify=True)
    assert report.exit_code == 0 and project.has("mine.txt") and project.has("03-01.txt")
    assert project.is_tidy() and verify(project=project.path)


def test_a_combination_that_is_red_is_not_delivered_by_this_run_or_the_next(project):
    project.plan("03-01")
    project.configure(workflow=CLASH)
    project.commit()
    for watch in (meanwhile(commit(project, "clash")), None):
        report = project.run(watch)
        assert report.exit_code == 75 and "test fails" in report.failure.message
        assert not project.has("03-01.txt") and not verify(project=project.path)
    project.git("revert", "--no-edit", "HEAD")
    assert project.run().exit_code == 0 and project.started == ["03-01"]
    assert verify(project=project.path)


def test_on_a_branch_that_the_user_broke_the_work_is_delivered_only_as_untested(project):
    project.plan("03-01")
    project.configure(workflow={"test_command": "! ls broken"})
    project.commit()
    assert project.run(meanwhile(commit(project, "broken"))).exit_code == 75
    assert plan_of(project.run(allow_failing_base=True)).gate == "untested"
    assert project.has("03-01.txt") and project.receipts[0].phase.gate == "untested"


@pytest.mark.parametrize("ignored", ["", ".planning/"])
@pytest.mark.slow
def test_a_commit_that_is_dropped_during_the_run_stays_dropped(project, ignored):
    project.write(".gitignore", ignored)
    project.plan("03-01")
    project.plan("03-02", "work(); once() or summarize()")
    project.commit()
    project.write("dropped.txt", "")
    dropped = project.commit()

    project.run(meanwhile(lambda: project.git("reset", "-q", "--hard", "HEAD~")))
    assert project.has(f"{PHASE}/03-01-SUMMARY.md") and not project.has("dropped.txt")

    assert project.run().exit_code == 0 and project.has("03-02.txt") and project.is_tidy()
    history = project.git("rev-list", "HEAD")
    assert dropped not in history and not project.has("dropped.txt")
    assert all(r.phase.merge_commit in history for r in project.receipts if not r.failure)


def test_work_that_needs_a_dropped_commit_is_not_delivered(project):
    project.plan("03-01")
    project.configure(workflow={"test_command": "! ls 03-01.txt || ls needed"})
    kept = project.commit()
    commit(project, "needed")()
    report = project.run(meanwhile(lambda: project.git("reset", "-q", "--hard", kept)))
    assert (report.exit_code, project.head) == (75, kept)


@pytest.mark.parametrize(("path", "verifiers"), [("README.md", 2), ("other.txt", 1)])
@pytest.mark.slow
def test_a_verdict_is_given_again_if_the_user_changes_what_it_judged(project, path, verifiers):
    project.plan("03-01", files_modified=["03-01.txt", "README.md"])
    project.commit()
    report = project.run(meanwhile(commit(project, path), "verification"), verify=True)
    assert (report.exit_code, project.started.count("verification")) == (0, verifiers)
    assert verify(project=project.path, phase=3)


@pytest.mark.parametrize("edited", [False, True])
def test_a_delivery_that_was_cut_short_is_undone_and_done_again(project, monkeypatch, edited):
    project.plan("03-01", f"write('README.md', 'A longer text.'); {DO_IT}")
    before, real = project.commit(), git.try_git

    def full_disk(cwd, *args, **options):
        if "--ff-only" in args:
            project.git("restore", f"--source={args[-1]}", ".")
            project.write("README.md", "A long")
            raise OSError(28, "No space left on device")
        return real(cwd, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(git, "try_git", full_disk)
        assert project.run().exit_code == 1
    assert project.head == before and not verify(project=project.path)
    if edited:
        project.write("README.md", "Mine.")

    assert project.run().exit_code == (75 if edited else 0)
    assert project.read("README.md") == ("Mine." if edited else "A longer text.")
    assert bool(verify(project=project.path)) != edited


@pytest.mark.parametrize("ending", ["summarize()", "pass"])
def test_in_place_the_users_edits_stay_theirs(project, ending):
    project.plan("03-01", f"work(); {ending}", files_modified=["03-01.txt"])
    project.configure(workflow={"use_worktrees": False})
    project.commit()
    project.run(meanwhile(lambda: [project.write(it, "mine") for it in ("README.md", "new.txt")]))
    assert project.status == [" M README.md", "?? new.txt"]
    assert project.git("log", "--all", "--format=%s", "--", "README.md", "new.txt") == "Start"


def test_in_place_an_uncommitted_file_cannot_make_the_tests_pass(project):
    project.plan("03-01")
    project.configure(workflow={"use_worktrees": False, "test_command": "! ls 03-01.txt || ls fix"})
    project.commit()
    project.write("fix", "")
    assert plan_of(project.run()).gate == "failed"


def test_in_place_an_ignored_file_of_the_agents_cannot_make_the_tests_pass(project):
    project.write(".gitignore", "lib/")
    project.plan("03-01", f"write('lib/a'); {DO_IT}")
    project.configure(workflow={"use_worktrees": False, "test_command": "! ls 03-01.txt || ls lib"})
    project.commit()
    assert plan_of(project.run()).gate == "failed"


def test_a_red_combination_that_the_user_merged_by_hand_is_no_success(project):
    project.plan("03-01")
    project.configure(workflow=CLASH)
    project.commit()
    project.run(meanwhile(commit(project, "clash")))
    project.git("merge", "--no-edit", "modelbind/03-auth/integration")
    assert project.run().exit_code == 75 and not verify(project=project.path)


@pytest.mark.parametrize("route", ["a refused commit", "a merge of the user's"])
@pytest.mark.slow
def test_a_dropped_commit_does_not_come_back_with_a_failed_plan(project, route):
    project.plan("03-01", "work(); once() or summarize()")
    project.commit()
    if route == "a refused commit":
        commit(project, "dump.sql")()
        refuse = "#!/bin/sh\n! ls dump.sql 03-01.txt\n"
        project.write(".git/hooks/pre-commit", refuse).chmod(0o755)
    assert project.run().exit_code == 1
    if route == "a merge of the user's":
        commit(project, "dump.sql")()
        project.git("-C", str(project.worktrees[0]), "pull", "--no-rebase", str(project.path))
    project.git("reset", "-q", "--hard", "HEAD~")
    assert project.run().exit_code == 0 and project.has("03-01.txt")
    assert project.git("log", "--format=%s", "--", "dump.sql") == ""

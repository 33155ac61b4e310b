"""The user's checkout, branches and files, with real git."""

import shutil

import pytest

from router.errors import ModelbindError
from tests.gsd.project import DO_IT, PHASE, meanwhile, plan_of, states

ROADMAP = "### Phase 3: Auth\n- [ ] 03-01: one\n- [ ] 03-02: two\n"
both_ways = pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])


def hook(project, script):
    project.write(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n").chmod(0o755)


@both_ways
def test_uncommitted_changes_are_neither_touched_nor_committed(project, worktrees):
    project.plan("03-01")
    project.configure(workflow={"use_worktrees": worktrees})
    project.write("staged.txt", "one\n")
    project.commit()
    project.write("staged.txt", "two\n")
    project.git("add", "staged.txt")
    project.write("staged.txt", "three\n")
    project.write("README.md", "mine\n")
    project.write("notes [1].txt", "mine\n")
    before = project.status

    report = project.run(verify=True)

    assert report.exit_code == 0 and project.has("03-01.txt")
    assert project.status == before and project.is_tidy()
    assert [project.git("show", f"{at}:staged.txt") for at in ("HEAD", "")] == ["one", "two"]
    assert project.read("staged.txt") == "three\n"
    assert any("README.md, notes [1].txt" in notice for notice in report.notices) == worktrees
    assert (project.events()[0]["cwd"] == str(project.path)) != worktrees


def test_in_place_a_plan_that_overlaps_dirty_files_is_refused(project):
    project.plan("03-01", files_modified=["README.md"])
    project.plan("03-02")
    project.configure(workflow={"use_worktrees": False})
    project.commit()
    project.write("README.md", "mine\n")
    report = project.run()
    assert states(report) == {"03-01": "refused", "03-02": "done"}
    assert report.exit_code == 75 and "README.md" in plan_of(report).failure.message


@pytest.mark.parametrize("ignored", ["", ".planning/"])
@pytest.mark.slow
def test_in_place_failed_work_stays_off_the_users_branch(project, ignored):
    project.plan("03-01", "work(); summarize(); write('state', 'bad' if once() else 'good')")
    project.configure(workflow={"use_worktrees": False, "test_command": "! grep -s bad state"})
    project.write(".gitignore", ignored)
    before = project.commit()
    assert project.run().exit_code == 1
    assert (project.head, project.status) == (before, [])
    assert project.git("branch", "--show-current") == "main"
    assert not project.has(f"{PHASE}/03-01-SUMMARY.md")
    assert project.run().exit_code == 0
    assert project.read("state") == "good" and project.has(f"{PHASE}/03-01-SUMMARY.md")


@both_ways
def test_leftovers_are_committed_with_hooks_but_not_secrets(project, worktrees):
    litter = "[write(f) for f in ('.env', '.env.example', 'node_modules/a.js', '*')]"
    project.plan("03-01", f"work(); summarize(); {litter}")
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()
    hook(project, f"touch {project.shared}/hooked")
    report = project.run()
    files = set(project.git("ls-files").splitlines())
    assert {"03-01.txt", ".env.example", "*"} <= files and not {".env", "node_modules/a.js"} & files
    assert (project.shared / "hooked").exists()
    assert ".env" in plan_of(report).notes[0]
    (place,) = project.kept if worktrees else [project.path]
    assert (place / ".env").read_text() == "03-01\n"


def test_uncommitted_project_rules_reach_the_worktree_and_stay_uncommitted(project):
    project.plan("03-01", f"open('CLAUDE.md'); {DO_IT}")
    project.commit()
    project.write("CLAUDE.md", "Be brief.")
    assert project.run().exit_code == 0 and project.status == ["?? CLAUDE.md"]


def test_a_hook_that_refuses_keeps_the_work(project):
    project.plan("03-01", "work(); summarize()")
    before = project.commit()
    hook(project, "echo lint failed; exit 1")
    failure = plan_of(project.run()).failure
    assert failure.kind == "commit-refused" and "lint failed" in failure.message
    assert project.head == before
    hook(project, "true")
    assert project.run().exit_code == 0 and project.started == ["03-01"]


@pytest.mark.parametrize("how", ["ignored", "uncommitted", "commit_docs"])
@pytest.mark.slow
def test_planning_files_that_git_does_not_hold(project, how):
    project.write(".gitignore", ".planning/\n" if how == "ignored" else "")
    project.git("add", ".gitignore"), project.git("commit", "-qm", "Ignore")
    project.configure(**{"commit_docs": False} if how == "commit_docs" else {})
    project.write(".planning/ROADMAP.md", ROADMAP)
    project.plan("03-01", f"write('{PHASE}/NOTES.md'); {DO_IT}")
    project.plan("03-02", f"open('{PHASE}/03-01-SUMMARY.md'); {DO_IT}", depends_on=["01"])

    report = project.run(verify=True)

    assert (report.exit_code, report.verdict) == (0, "passed") and project.is_tidy()
    for name in ("03-02-SUMMARY.md", "NOTES.md", "03-VERIFICATION.md"):
        assert project.has(f"{PHASE}/{name}")
    assert project.read(".planning/ROADMAP.md").count("[x]") == 2
    held = project.git("ls-files", ".planning")
    assert "PLAN.md" not in held and ("SUMMARY" in held) == (how == "uncommitted")


def test_a_planning_file_that_both_changed_is_kept_twice(project):
    project.let_agents_play_the_user()
    project.write(".gitignore", ".planning/\n")
    notes = project.write(".planning/NOTES.md", "old")
    project.plan(
        "03-01", f"write('{notes}', 'user'); write('.planning/NOTES.md', 'agent'); {DO_IT}"
    )
    project.commit()
    project.run()
    assert (notes.read_text(), project.read(f"{notes}.from-03-01")) == ("user", "agent")


def test_progress_has_one_writer_and_spares_a_file_that_the_user_is_editing(project):
    project.write(".planning/ROADMAP.md", ROADMAP)
    project.write(".planning/STATE.md", "Status: Ready\n")
    for name in ("03-01", "03-02"):
        project.plan(name, f"write('.planning/ROADMAP.md'); {DO_IT}")
    project.commit()
    project.write(".planning/STATE.md", "Status: Mine\n")
    report = project.run()
    assert project.read(".planning/ROADMAP.md") == ROADMAP.replace("[ ]", "[x]")
    assert project.read(".planning/STATE.md") == "Status: Mine\n"
    assert project.status == [" M .planning/STATE.md"] and "STATE.md" in report.notices[-1]


@pytest.mark.parametrize("finish", ["by hand", "by running again"])
def test_a_branch_that_conflicts_gets_the_command_that_finishes_the_job(project, finish):
    project.plan("03-01")
    project.commit()
    report = project.run(meanwhile(lambda: (project.write("03-01.txt", "mine"), project.commit())))
    assert report.exit_code == 75 and "conflicts" in report.failure.message
    assert states(project.preview()) == {"03-01": "done"}
    if finish == "by hand":
        branch = report.failure.fix.partition("git merge ")[2].partition(",")[0]
        project.git("merge", "--no-edit", "-X", "theirs", branch)
    else:
        project.git("revert", "--no-edit", "HEAD")
    assert project.run().exit_code == 0
    assert project.read("03-01.txt") == "03-01\n"
    assert project.started == ["03-01"] and project.is_tidy()


@pytest.mark.parametrize("path", ["README.md", "ignored.txt"])
def test_the_fast_forward_overwrites_nothing(project, path):
    project.write(".gitignore", "ignored.txt\n")
    project.plan("03-01", f"write('{path}'); sh('git add -f {path}'); {DO_IT}")
    project.git("config", "merge.autoStash", "true")
    before = project.commit()
    project.write(path, "mine\n")
    assert project.run().exit_code == 75
    assert (project.head, project.read(path)) == (before, "mine\n")


def test_the_work_goes_to_the_branch_where_the_run_began(project):
    project.let_agents_play_the_user()
    project.plan("03-01", f"sh('git -C {project.path} switch -qc elsewhere'); {DO_IT}")
    before = project.commit()
    assert project.run().exit_code == 0
    assert project.head == before and project.git("show", "main:03-01.txt") == "03-01"


def test_other_peoples_worktrees_and_branches_are_left_alone(project):
    project.plan("03-01", "work(); once() or summarize()")
    project.commit()
    unplugged, theirs = project.stage.root / "unplugged", project.stage.root / "theirs"
    project.git("worktree", "add", "-q", "-b", "worktree-agent-1", str(unplugged))
    shutil.rmtree(unplugged)
    branch = plan_of(project.run()).receipt.phase.branch
    project.git("worktree", "add", "-q", str(theirs), branch)
    assert plan_of(project.run()).failure.kind == "branch-in-use"
    project.git("-C", str(theirs), "switch", "-q", "--detach")
    assert project.run().exit_code == 0
    assert all(str(path) in project.git("worktree", "list") for path in (unplugged, theirs))
    assert branch not in project.branches and "worktree-agent-1" in project.branches


def test_a_resumed_run_does_not_bring_along_commits_of_the_branch_that_the_user_left(project):
    project.plan("03-01", "work(); once() or summarize()")
    project.commit()
    project.write("dropped.txt", "")
    project.commit()
    project.run()
    project.git("switch", "-qc", "release", "HEAD~")
    with pytest.raises(ModelbindError, match="began on main") as refusal:
        project.run()
    rebase = refusal.value.failure.fix.rpartition("run git ")[2].split()
    project.git("-C", str(project.worktrees[0]), *rebase)
    assert project.run().exit_code == 0
    assert project.has("03-01.txt") and not project.has("dropped.txt")


def test_a_checkout_in_the_middle_of_a_bisection_is_left_alone(project):
    project.plan("03-01")
    project.commit()
    project.git("switch", "-q", "--detach")
    project.git("bisect", "start")
    with pytest.raises(ModelbindError, match="bisection"):
        project.run()


@pytest.mark.parametrize(
    ("strategy", "pushed", "branch"),
    [("phase", True, "gsd/phase-03-auth"), ("milestone", False, "gsd/v2.0-log-in")],
)
def test_the_branching_strategy_is_honoured(project, strategy, pushed, branch):
    project.configure(git={"branching_strategy": strategy})
    project.write(".planning/STATE.md", "---\nmilestone: v2.0\nmilestone_name: Log in\n---\n")
    unplanned = project.commit()
    project.plan("03-01")
    planned = project.commit()
    project.git("update-ref", "refs/remotes/origin/main", planned if pushed else unplanned)
    project.write("unpushed.txt", "")
    before = project.commit()
    assert project.run().exit_code == 0
    assert project.git("branch", "--show-current") == branch and project.has("03-01.txt")
    assert project.git("rev-parse", "main") == before
    assert project.has("unpushed.txt") != pushed


@both_ways
@pytest.mark.slow
def test_a_workstream_of_a_project_in_a_subfolder(project, modelbind, worktrees):
    shutil.rmtree(project.path / ".planning")
    flag = str(worktrees).lower()
    project.write("my app/modelbind.toml", f"[workflow]\nuse_worktrees = {flag}")
    phase = "my app/.planning/workstreams/web/phases/CK-03.1-log in"
    project.plan("03.1-01", "work(); summarize(); write('../top.txt')", phase=phase)
    project.commit()
    done = modelbind("-C", "my app", "--ws", "web", "execute-phase", "3.1")
    assert done.returncode == 0, done.stderr
    assert project.has("my app/03.1-01.txt") and project.has("top.txt") and project.status == []


def test_an_agent_that_makes_its_own_branch_loses_nothing(project):
    project.plan("03-01", f"sh('git switch -qc feature'); {DO_IT}")
    project.commit()
    assert project.run().exit_code == 0 and project.has("03-01.txt")

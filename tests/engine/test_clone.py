"""A workspace is a private clone: what it shares with the user's repository, and what not."""

import shutil
import signal
import subprocess

import pytest

from tests.gsd.project import DO_IT, plan_of, wait_for

pytestmark = pytest.mark.slow

BRANCH = "modelbind/03-auth/03-01"
FAILS_ONCE = "work(); once() or summarize()"


def unguarded(command, check=True):
    """A plan's step that no guard sees, as in a script."""
    return f"subprocess.run({command!r}, shell=True, check={check}, stdout=sys.stderr)"


def fail_once(project, do=FAILS_ONCE):
    project.plan("03-01", do)
    project.commit()
    assert project.run().exit_code == 1
    (workspace,) = project.worktrees
    return workspace


def commit_in(project, folder, name, text="mine"):
    project.write(folder / name, text)
    project.git("-C", str(folder), "add", name)
    project.git("-C", str(folder), "commit", "-qm", name)


def commit_on_branch(project, name, text="mine"):
    project.git("switch", "-q", BRANCH)
    commit_in(project, project.path, name, text)
    project.git("switch", "-q", "main")


def move_to(project, folder):
    """Go on in another checkout, at the same path."""
    project.path.rename(project.stage.root / "before")
    folder.rename(project.path)


def test_an_agents_git_commands_do_not_reach_the_users_repository(project):
    other = project.stage.root / "other"
    havoc = (
        "git stash; git stash pop; git branch -f main HEAD; git branch -D spare; git tag -d v1;"
        f"git worktree remove --force {other}; git config user.name Agent; git gc -q --prune=now;"
        "echo > $(git rev-parse --git-path hooks)/pre-push"
    )
    project.plan("03-01", f"{DO_IT}; {unguarded(havoc, check=False)}")
    main = project.commit()
    project.git("branch", "spare"), project.git("tag", "v1")
    project.git("worktree", "add", "-q", "--detach", str(other))
    project.git("switch", "-qc", "feature")
    project.write("README.md", "stashed")
    project.git("stash", "-q")
    loose = project.git(
        "hash-object", "-w", str(project.write(project.shared / "x", "unreachable"))
    )
    config = project.read(".git/config")

    assert project.run().exit_code == 0

    assert project.has("03-01.txt") and project.read("README.md") == "# Sample\n"
    assert project.git("show", "stash:README.md") == "stashed"
    assert project.git("rev-parse", "main", "spare", "v1").split() == [main] * 3
    assert project.read(".git/config") == config and not project.has(".git/hooks/pre-push")
    assert other.is_dir() and project.git("cat-file", "-p", loose) == "unreachable"


def test_an_agent_sees_the_users_settings_hooks_and_refs(project):
    work = project.write(project.stage.home / "work.config", "[user]\nemail = at@work.invalid\n")
    project.git("config", "--global", f"includeIf.gitdir:{project.path}/.path", str(work))
    project.git("config", "--global", "my.list", "global")
    project.git("config", "my.list", 'a "b" \\ #c\nd')
    project.git("config", "filter.upper.clean", "tr a-z A-Z")
    project.git("remote", "add", "origin", "/nowhere")
    project.write(".git/info/attributes", "*.up filter=upper\n")
    project.write(".git/info/exclude", "*.log\n")
    project.write(".git/hooks/commit-msg", '#!/bin/sh\necho Hooked >> "$1"\n').chmod(0o755)
    look = (
        "echo quiet > a.up; touch a.log; git diff --quiet v1 origin/HEAD main &&"
        "git remote get-url origin > seen && git config --get-all my.list >> seen"
    )
    project.plan("03-01", f"{unguarded(look)}; {DO_IT}")
    project.commit()
    project.git("tag", "-am", "One", "v1")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")

    assert project.run().exit_code == 0

    assert project.read("seen") == '/nowhere\nglobal\na "b" \\ #c\nd\n'
    assert project.read("a.up") == "QUIET\n" and not project.has("a.log")
    made = project.git("log", "-1", "--format=%ae %B", "--", "seen").split()
    assert (made[0], made[-1]) == ("at@work.invalid", "Hooked")


def test_huskys_ignored_folder_and_claudes_local_settings_arrive_uncommitted(project):
    project.write(".husky/_/.gitignore", "*")
    project.write(".husky/_/commit-msg", '#!/bin/sh\necho Husky >> "$1"\n').chmod(0o755)
    local = "assert Path('.claude/settings.local.json').read_text() == '{}'"
    project.plan("03-01", f"{local}; {DO_IT}")
    project.commit()
    project.git("config", "core.hooksPath", ".husky/_")
    project.write(".claude/settings.local.json", "{}")
    assert project.run().exit_code == 0
    assert "Husky" in project.git("log", "-1", "--format=%B", "--", "03-01.txt")
    assert project.git("log", "--oneline", "--", ".claude", ".husky") == ""


def test_an_agent_commits_where_git_has_no_identity(project):
    project.plan("03-01")
    project.commit()
    project.write(project.stage.home / ".gitconfig", "[user]\nuseConfigOnly = true\n")
    assert project.run().exit_code == 0


def test_signed_commits_are_signed_in_the_workspace_too(project):
    if not shutil.which("ssh-keygen"):
        pytest.skip("needs ssh-keygen")
    key = project.stage.home / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    project.plan("03-01", "work(); summarize()")
    before = project.commit()
    for name, value in {"gpg.format": "ssh", "user.signingKey": key, "commit.gpgSign": 1}.items():
        project.git("config", name, str(value))
    assert project.run().exit_code == 0
    made = project.git("rev-list", f"{before}..").split()
    assert [("gpgsig" in project.git("cat-file", "-p", one)) for one in made] == [True, True]


@pytest.mark.parametrize("kind", ["shallow", "partial", "sha256", "linked"])
def test_other_kinds_of_repository(project, kind):
    root, origin = project.stage.root, project.stage.root / "origin"
    if kind == "sha256":
        shutil.rmtree(project.path / ".git")
        project.git("init", "-q", "--object-format=sha256")
        project.commit()
    project.write("README.md", "Newer")
    project.plan("03-01", f"{unguarded('git log -p')}; {FAILS_ONCE}")
    project.commit()
    if kind in ("shallow", "partial"):
        project.git("clone", "-q", "--bare", "-c", "uploadpack.allowFilter=true", ".", str(origin))
        flag = "--depth=1" if kind == "shallow" else "--filter=blob:none"
        project.git("clone", "-q", flag, origin.as_uri(), str(root / "copy"))
        move_to(project, root / "copy")
    if kind == "linked":
        project.git("switch", "-q", "--detach")
        project.path.rename(origin)
        add = ["git", "-C", origin, "worktree", "add", "-q", project.path, "main"]
        subprocess.run(add, env=project.stage.environ, check=True)
    assert [project.run().exit_code, project.run().exit_code] == [1, 0]
    assert project.has("03-01.txt") and project.is_tidy()
    project.git("fsck", "--no-dangling")


def test_large_files_pass_through_lfs_both_ways(project):
    if not (program := shutil.which("git-lfs")):
        pytest.skip("needs git-lfs")
    (project.stage.root / "bin/git-lfs").symlink_to(program)
    project.git("lfs", "install", "--local"), project.git("lfs", "track", "*.bin")
    project.write("old.bin", "old")
    project.configure(workflow={"test_command": "grep -qx old old.bin && ! grep -s oid new.bin"})
    project.plan("03-01", f"write('new.bin', Path('old.bin').read_text() + 'er'); {DO_IT}")
    project.commit()
    assert plan_of(project.run()).gate == "passed"
    assert project.read("new.bin") == "older" and "oid" in project.git("show", "HEAD:new.bin")


def test_the_branch_of_a_killed_run_appears_though_its_plan_is_not_run_again(project):
    project.plan("03-01", "work(); commit(); signal('up'); time.sleep(600)")
    project.plan("03-02", depends_on=[])
    project.commit()
    first = project.start("never", "-", 1)
    wait_for(project.shared / "up")
    first.send_signal(signal.SIGKILL), first.wait()
    project.run(plans=("03-02",))
    assert project.git("show", f"{BRANCH}:03-01.txt") == "03-01"


@pytest.mark.parametrize("places", [["branch"], ["workspace"], ["branch", "workspace"]])
def test_the_users_commits_between_runs_are_merged(project, places):
    workspace = fail_once(project)
    project.write(workspace / "uncommitted", "")
    if "branch" in places:
        commit_on_branch(project, "branch")
    if "workspace" in places:
        commit_in(project, workspace, "workspace")
    assert project.run().exit_code == 0
    assert all(map(project.has, [*places, "uncommitted", "03-01.txt"])) and project.is_tidy()


def test_a_commit_that_the_user_drops_from_the_branch_stays_dropped(project):
    fail_once(project, "write('bad.txt') if once() else summarize()")
    project.git("branch", "-f", BRANCH, f"{BRANCH}~")
    assert project.run().exit_code == 0 and not project.has("bad.txt")


def test_commits_that_conflict_on_the_two_sides_both_stay_until_the_user_merges_them(project):
    workspace = fail_once(project)
    commit_on_branch(project, "both", "branch")
    commit_in(project, workspace, "both", "workspace")
    failure = plan_of(project.run()).failure
    assert failure.exit_code == 75 and project.started == ["03-01"]
    assert project.git("show", f"{BRANCH}:both") == "branch"
    assert (workspace / "both").read_text() == "workspace"
    theirs = failure.fix.partition("git merge ")[2].partition(",")[0]
    project.git("-C", str(workspace), "merge", "-q", "--no-edit", "-X", "theirs", theirs)
    assert project.run().exit_code == 0 and project.read("both") == "branch"


@pytest.mark.parametrize("edited", [True, False])
def test_deleting_the_branch_abandons_its_work_but_no_uncommitted_file(project, edited):
    workspace = fail_once(project, "write('bad.txt') if once() else summarize()")
    if edited:
        project.write(workspace / "mine.txt", "mine")
    project.git("branch", "-D", BRANCH)
    assert project.run().exit_code == 0 and not project.has("bad.txt")
    assert [(left / "mine.txt").read_text() for left in project.kept] == ["mine"] * edited


def test_a_kept_workspace_runs_none_of_the_agents_programs_for_the_user(project):
    hook = "touch planted; false"
    plant = f"git config core.fsmonitor '{hook}' && echo '{hook}' > .git/hooks/post-checkout"
    plant += " && chmod +x .git/hooks/post-checkout"
    workspace = fail_once(project, f"write('.gitignore', 'planted'); {unguarded(plant)}")
    (workspace / "planted").unlink()
    for command in ("status", "checkout"):
        project.git("-C", str(workspace), command)
    assert not (workspace / "planted").exists()


def test_the_users_gc_does_not_break_a_kept_workspace(project):
    project.git("switch", "-qc", "side")
    commit_in(project, project.path, "side.txt")
    project.git("tag", "-am", "Side", "on-side")
    project.git("switch", "-q", "main")
    workspace = fail_once(project)
    project.git("-C", str(workspace), "merge", "-q", "--no-edit", "side")
    project.git("branch", "-D", "side"), project.git("tag", "-d", "on-side")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    assert project.run().exit_code == 0 and project.has("side.txt")


def test_an_agents_stash_and_side_branch_outlive_the_workspace(project):
    aside = (
        "git switch -qc idea && touch idea && git add idea && git commit -qm Idea &&"
        "git switch -q - && echo stashed > README.md && git stash -q"
    )
    project.plan("03-01", f"{unguarded(aside)}; {DO_IT}")
    project.commit()
    (note,) = plan_of(project.run()).notes
    kept = project.git("for-each-ref", "--format=%(refname)", "refs/modelbind").split()
    assert len(kept) == 2 and all(name in note for name in kept)
    assert {"Idea", "WIP"} == {project.git("log", "-1", "--format=%s", k).split()[0] for k in kept}
    assert project.branches == ["main"] and project.git("stash", "list") == ""


def test_a_workspace_without_its_git_folder_is_moved_aside_and_made_again(project):
    workspace = fail_once(project)
    shutil.rmtree(workspace / ".git")
    project.write(workspace / "mine.txt", "mine")
    report = project.run()
    (orphan,) = project.kept
    assert report.exit_code == 0 and project.has("03-01.txt")
    assert (orphan / "mine.txt").exists() and str(orphan) in plan_of(report).notes[0]


def test_the_prompt_says_where_the_workspace_is(project):
    project.plan("03-01")
    project.commit()
    project.run(verify=True)
    executor, verifier = project.events("start")
    for start, first_line in ((executor, "PLAN.md"), (verifier, "VERIFICATION.md")):
        assert start["prompt"].splitlines()[0].endswith(first_line)
        assert f"under {project.path}, use the same path under {start['cwd']}" in start["prompt"]

"""What an agent's `git add -A` sweeps up must reach no commit of the user's branch."""

import pytest

from router import TaskChanged
from tests.gsd.project import DO_IT, PHASE, plan_of

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
KEY = "-----BEGIN ' 'PRIVATE KEY-----\\nMIIEvQIBADAN"


def ever_committed(project):
    return set(project.git("log", "-m", "--format=", "--name-only").split())


@both_ways
def test_a_secret_that_the_agent_commits_is_in_no_commit(project, worktrees):
    first = "write('first.txt'); commit(); sh('git tag first')"
    leak = f"write('.env'); write('id_rsa'); write('deploy', '{KEY}'); work(); commit()"
    project.plan("03-01", f"{first}; {leak}; os.remove('id_rsa'); {DO_IT}", files_modified=[".env"])
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()
    report = project.run()
    assert report.exit_code == 0 and project.has("03-01.txt")
    assert not {".env", "id_rsa", "deploy"} & ever_committed(project)
    assert ".env, deploy, id_rsa" in plan_of(report).notes[0]
    assert [path.read_text() for path in project.stage.root.rglob(".env")] == ["03-01\n"]
    assert project.git("log", "--format=%s").count("feat(03-01)") == 3
    first = project.git("for-each-ref", "--format=%(refname)", "refs/*/*first")
    assert "main" in project.git("branch", "--contains", first)


def test_the_users_own_files_are_in_no_commit(project):
    project.plan("03-01")
    project.configure(workflow={"use_worktrees": False})
    before = project.commit()
    project.write("diary.txt", "mine")
    project.write("README.md", "mine")
    assert project.run().exit_code == 0
    assert "diary.txt" not in ever_committed(project)
    assert project.git("log", f"{before}..", "--full-history", "--", "README.md") == ""
    assert project.status == [" M README.md", "?? diary.txt"]


def test_private_planning_files_are_in_no_commit(project):
    project.configure(commit_docs=False)
    project.plan("03-01")
    assert project.run().exit_code == 0 and project.has(f"{PHASE}/03-01-SUMMARY.md")
    assert ever_committed(project) == {"README.md", "03-01.txt"}


def test_a_secret_is_taken_out_of_a_branch_that_holds_a_merge(project):
    merge = "sh('git merge --no-commit modelbind/03-auth/integration')"
    project.plan("03-01")
    project.plan("03-02", f"work(); commit(); wait_for('in'); {merge}; write('.env'); {DO_IT}")
    project.commit()

    def watch(event):
        if isinstance(event, TaskChanged) and event.state.result:
            (project.shared / "in").touch()

    report = project.run(watch)
    assert report.exit_code == 0 and ".env" not in ever_committed(project)
    assert project.merges == ["03-01", "03-02"] and project.has("03-01.txt")


def test_files_that_only_look_like_secrets_are_merged(project):
    names = ["fixtures/test.key", "locales/en/auth.json"]
    do = f"write('{names[0]}'); {DO_IT}; write('{names[1]}')"
    project.plan("03-01", do, files_modified=names[:1])
    project.commit()
    assert project.run().exit_code == 0 and all(map(project.has, names))


@pytest.fixture
def library(project):
    """The submodule `lib`. Its upstream has a test key on a tag, which is on no branch."""
    upstream = str(project.stage.root / "library")
    project.git("clone", "-q", ".", upstream)
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", upstream, "lib")
    project.write(f"{upstream}/fixture.key", "for tests")
    for command in ("switch -q --detach", "add .", "commit -qm Release", "tag v2"):
        project.git("-C", upstream, *command.split())


def committing(name):
    inner = f"write('lib/{name}'); sh('git -C lib add -A'); sh('git -C lib commit -m Work')"
    return f"{inner}; commit(); summarize()"


@pytest.mark.parametrize("first", ["pass", "sh('git submodule update --init')"])
def test_a_secret_that_is_committed_in_a_submodule_is_not_merged(project, library, first):
    project.plan("03-01", f"{first}; {committing('.env')}", files_modified=["lib"])
    project.configure(workflow={"use_worktrees": "init" not in first})
    before = project.commit()
    if "init" in first:
        project.git("submodule", "-q", "deinit", "lib")
    failure = plan_of(project.run()).failure
    assert failure.kind == "submodule-secret" and "lib/.env" in failure.message
    assert project.git("rev-parse", "main") == before


@pytest.mark.parametrize(
    "body",
    [
        committing("listed.key"),
        "sh('git -C lib fetch --tags'); sh('git -C lib checkout v2'); summarize()",
    ],
    ids=["listed", "upstream's"],
)
def test_a_test_key_in_a_submodule_is_merged(project, library, body):
    project.plan("03-01", body, files_modified=["lib/listed.key" if "listed" in body else "lib"])
    project.commit()
    assert project.run().exit_code == 0
    assert ".key" in project.git("-C", "lib", "ls-tree", project.git("rev-parse", "HEAD:lib"))


@pytest.mark.parametrize("looks", [False, True], ids=["untouched", "looked at"])
def test_failed_work_in_a_submodule_leaves_your_checkout_and_resumes(project, library, looks):
    project.configure(workflow={"test_command": "test ! -f lib/new.txt -o -f $SHARED/fine"})
    body = f"if once(): {committing('new.txt')}"
    project.plan("03-01", body, files_modified=["lib/new.txt"])
    project.commit()
    assert plan_of(project.run()).failure.kind == "gate"
    assert project.status == [] and not project.has("lib/new.txt")
    if looks:
        project.git("-C", "lib", "switch", "-q", "modelbind/03-auth/03-01")
    assert plan_of(project.run()).failure.kind == "gate"
    (project.shared / "fine").touch()
    assert project.run().exit_code == 0
    assert project.status == [] and project.has("lib/new.txt")

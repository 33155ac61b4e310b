"""Work in a submodule or a nested repository is delivered, or its plan fails."""

import shutil

import pytest

from receipts import verify
from tests.gsd.project import DO_IT, meanwhile, plan_of, states


def add_submodule(project, path="lib"):
    library = project.stage.root / "library"
    project.git("clone", "-q", ".", str(library))
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), path)
    shutil.rmtree(library)


def add_nested(project, path="api"):
    project.write(f"{path}/app.txt", "app\n")
    for command in ("init -q", "add .", "commit -qm Start"):
        project.git("-C", path, *command.split())


def writes(project, name, path, then="summarize()", **keys):
    project.plan(name, f"write('{path}'); {then}", files_modified=[path], **keys)


@pytest.mark.slow
def test_plans_work_in_a_submodule_without_entering_the_users_checkout(project):
    add_submodule(project)
    writes(project, "03-01", "lib/one.txt")
    writes(project, "03-02", "lib/two.txt", "open('lib/one.txt'); summarize()")
    project.plan("03-03", f"write('lib/README.md'); {DO_IT}", depends_on=["02"])
    project.configure(workflow={"test_command": "test -f lib/README.md"})
    project.commit()
    project.write("lib/mine.txt", "mine")

    report = project.run()

    assert [state.gate for state in report.plans[:2]] == ["passed", "passed"]
    assert plan_of(report, "03-03").failure.kind == "undeclared-submodule"
    assert str(project.path) not in {start["cwd"] for start in project.events()}
    assert project.git("-C", "lib", "ls-files", "*.txt").split() == ["one.txt", "two.txt"]
    assert project.git("-C", "lib", "status", "--porcelain", "-b").endswith("]\n?? mine.txt")
    assert project.git("rev-parse", "HEAD:lib") == project.git("-C", "lib", "rev-parse", "HEAD")


def test_the_users_edit_in_a_submodule_is_not_overwritten(project):
    add_submodule(project)
    writes(project, "03-01", "lib/README.md")
    before = project.commit()
    report = project.run(meanwhile(lambda: project.write("lib/README.md", "mine")))
    assert (report.exit_code, project.head, project.read("lib/README.md")) == (75, before, "mine")


def test_work_in_a_submodule_that_is_not_checked_out_fails(project):
    add_submodule(project)
    writes(project, "03-01", "lib/new.txt")
    project.commit()
    project.git("submodule", "-q", "deinit", "lib")
    assert plan_of(project.run()).failure.kind == "nested-repository"


@pytest.mark.parametrize("ignored", [True, False])
@pytest.mark.slow
def test_work_in_a_nested_repository_is_tested_and_arrives(project, ignored):
    project.write(".gitignore", "api/" if ignored else "")
    writes(project, "03-01", "api/one.txt", "summarize(); commit()")
    writes(
        project, "03-02", "api/two.txt", "sh('cd api; git add .; git commit -qm Two'); summarize()"
    )
    project.plan("03-03", "write('api/bad') if once() else os.remove('api/bad'); summarize()")
    tests = {"test_command": "ls api/app.txt && ! ls api/bad"}
    project.configure(planning={"sub_repos": ["api"]} if ignored else {}, workflow=tests)
    project.commit()
    add_nested(project)

    def user_commits():
        project.write("api/mine.txt", "mine")
        project.git("-C", "api", "add", "."), project.git("-C", "api", "commit", "-qm", "Mine")

    report = project.run(meanwhile(user_commits))

    assert states(report) == {"03-01": "done", "03-02": "done", "03-03": "failed"}
    assert project.git("-C", "api", "ls-files").split() == [
        "app.txt",
        "mine.txt",
        "one.txt",
        "two.txt",
    ]
    assert project.run().exit_code == 0 and verify(project=project.path, phase=3)
    assert project.git("-C", "api", "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert project.git("ls-files", "api") == "" and project.is_tidy()


@pytest.mark.parametrize("then", ["pass", "commit()"])
def test_a_repository_that_the_agent_made_fails_the_plan(project, then):
    make = "sh('cd web; git init -q; git add .; git commit -qm New')"
    writes(project, "03-01", "web/index.html", f"{make}; summarize(); {then}")
    before = project.commit()
    assert plan_of(project.run()).failure.kind == "nested-repository" and project.head == before


@pytest.mark.parametrize(("add", "worktrees"), [(add_submodule, True), (add_nested, False)])
@pytest.mark.slow
def test_a_wrong_models_work_in_an_inner_repository_is_set_aside(project, add, worktrees):
    wrong = "write('lib/wrong'); turn('claude-haiku-4-5'); time.sleep(60)"
    do = f"if once(): {wrong}\nwrite('lib/right'); summarize()"
    project.plan("03-01", do, files_modified=["lib/*"])
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()
    add(project, "lib")
    project.git("commit", "-q", "--allow-empty", "-m", "Add lib")
    assert [project.run().exit_code for _ in range(2)] == [76, 0]
    assert project.git("-C", "lib", "ls-files", "right") and not project.has("lib/wrong")
    (rejected,) = set(project.branches) - {"main"}
    assert project.git("-C", "lib", "show", f"{rejected}:wrong") == "03-01"

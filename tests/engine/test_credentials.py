"""No credential of a run reaches a commit of the user's branch, and honest work is still merged."""

import json
import subprocess

import pytest

from tests.gsd.project import DO_IT, PHASE, plan_of

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("worktrees", [True, False], ids=["worktree", "in-place"])
KEY = "q7Zk2mX9vB4nR8tL1wYc"


@pytest.fixture
def project(project):
    project.stage.environ["HOUSE_TOKEN"] = KEY
    return project


def paste(path, variable="HOUSE_TOKEN"):
    """An agent's step. The plan is committed, so it must not hold the value itself."""
    return f"write('{path}', 'key: ' + os.environ['{variable}'])"


def history(project):
    """All that a push of the user's branch would send."""
    objects = project.git("rev-list", "--objects", "--no-object-names", "main")
    return subprocess.check_output(
        ["git", "cat-file", "--batch"],
        input=objects.encode(),
        cwd=project.path,
        env=project.stage.environ,
    ).decode(errors="replace")


@both_ways
def test_stray_files_with_a_credential_are_withheld_and_kept(project, worktrees):
    padding = "bytes(2**20 - 5) + os.environb[b'HOUSE_TOKEN'] + bytes(9)"
    committed = f"{paste('gone')}; {paste('README.md')}; open('core', 'wb').write({padding})"
    left = f"{paste('debug.txt')}; {paste('.envrc')}; open('dump', 'wb').write({padding})"
    project.plan("03-01", f"{committed}; commit(); os.remove('gone'); {DO_IT}; {left}")
    project.configure(workflow={"use_worktrees": worktrees})
    project.commit()
    report = project.run()
    assert report.exit_code == 0 and project.git("show", "main:03-01.txt") == "03-01"
    assert KEY not in history(project)
    assert ".envrc, README.md, core" in " ".join(plan_of(report).notes)
    for name in ("core", "dump", "debug.txt"):
        assert [KEY.encode() in path.read_bytes() for path in project.stage.root.rglob(name)] == [
            True
        ]


@both_ways
@pytest.mark.parametrize("ending", ["pass", "commit()"], ids=["left", "committed"])
@pytest.mark.parametrize("path", ["README.md", f"{PHASE}/03-01-SUMMARY.md"])
def test_a_credential_in_promised_work_fails_the_task(project, worktrees, path, ending):
    do = f"work(); summarize(); {paste(path)}; {ending}"
    project.plan("03-01", do, files_modified=["README.md"])
    project.configure(workflow={"use_worktrees": worktrees})
    before = project.commit()
    failure = plan_of(project.run()).failure
    assert failure.kind == "credential-in-work" and path in failure.message
    assert project.git("rev-parse", "main") == before
    assert KEY not in project.git("log", "--all", "--patch")


def test_the_work_is_merged_once_a_person_takes_the_credential_out(project):
    project.plan("03-01", f"{paste('app.py')}; {DO_IT}", files_modified=["app.py"])
    project.commit()
    fix = plan_of(project.run()).failure.fix
    project.write(f"{fix.rpartition(' cd ')[2].partition(',')[0]}/app.py", "clean")
    assert project.run().exit_code == 0 and project.started == ["03-01"]
    assert project.read("app.py") == "clean" and KEY not in history(project)


def test_a_file_that_the_agent_cleaned_is_merged_without_its_past(project):
    say = "write('README.md'); sh('git commit -qam \"Use $HOUSE_TOKEN\"')"
    do = f"{say}; {paste('app.py')}; commit(); write('app.py', 'clean'); {DO_IT}"
    project.plan("03-01", do, files_modified=["app.py"])
    project.commit()
    assert project.run().exit_code == 0
    assert project.read("app.py") == "clean" and KEY not in history(project)
    assert "Use [redacted]" in project.git("log", "--format=%s")


def test_a_lanes_key_and_the_stored_logins_are_credentials(project):
    stage, values = project.stage, [f"{n}{KEY[::-1]}{n}" for n in range(5)]
    stage.environ["Z"] = values[0]
    lane = 'adapter = "claude"\nprefixes = ["glm-"]\nbase_url = "http://127.0.0.1:9"\nkey_env = "Z"'
    project.user_config(f"[lanes.glm]\n{lane}")
    hermes = stage.environ["HERMES_HOME"]
    stored = {
        stage.home / ".claude/.credentials.json": {"claudeAiOauth": {"refreshToken": values[1]}},
        stage.home / ".codex/auth.json": {"tokens": {"access_token": values[2]}},
        f"{hermes}/auth.json": {"credential_pool": {"nous": [{"access_token": values[3]}]}},
        f"{hermes}/config.yaml": {"delegation": {"api_key": values[4]}},
    }
    for path, document in stored.items():
        stage.write(path, json.dumps(document))
    stage.write(project.shared / "values", " ".join(values))
    each = "[write(f'f{v[0]}', v) for v in (shared / 'values').read_text().split()]"
    project.plan("03-01", f"{each}; {DO_IT}")
    project.commit()
    assert project.run().exit_code == 0 and project.has("03-01.txt")
    assert [value for value in values if value in history(project)] == []


@pytest.mark.parametrize("ending", ["pass", "commit()"], ids=["left", "committed"])
def test_ordinary_values_and_names_withhold_nothing(project, ending):
    ordinary = {"POSTGRES_PASSWORD": "postgres", "SECRET_KEY": "test", "HOUSE_TOKEN": KEY}
    project.stage.environ.update(ordinary)
    project.write("fixtures/token.txt", KEY)
    project.write("openapi/auth.yaml", "old")
    project.write("k8s/secrets.yaml", "old")
    edits = "write('openapi/auth.yaml', 'new'); write('k8s/secrets.yaml', 'new')"
    pastes = "; ".join(paste(name, name) for name in ordinary)
    do = f"{edits}; {pastes}; summarize(); {ending}"
    project.plan("03-01", do, files_modified=["openapi/auth.yaml"])
    project.commit()
    report = project.run()
    assert report.exit_code == 0 and plan_of(report).notes == ()
    assert project.read("openapi/auth.yaml") == project.read("k8s/secrets.yaml") == "new"
    assert all(map(project.has, ordinary))


@pytest.mark.parametrize("commits", [True, False], ids=["committed", "left"])
def test_a_credential_in_a_submodule_is_not_merged(project, commits):
    upstream = str(project.stage.root / "library")
    project.git("clone", "-q", ".", upstream)
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", upstream, "lib")
    inner = "sh('git -C lib commit -am Work'); write('lib/README.md')" if commits else "pass"
    project.plan("03-01", f"{paste('lib/README.md')}; {inner}; {DO_IT}", files_modified=["lib"])
    before = project.commit()
    assert "lib/README.md" in plan_of(project.run()).failure.message
    assert project.git("rev-parse", "main") == before

import shutil

import pytest

import router
from router.config.loader import load_config
from router.config.locations import user_file
from router.config.project_tables import PARENT_PROJECT
from router.errors import ConfigError


@pytest.mark.parametrize("path", ["{project}", "{project}/", " ~/link", "~/../{project.name}"])
def test_a_table_beats_the_general_keys_wherever_it_stands(load, project_dir, tmp_path, path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/link").symlink_to(project_dir)
    table = f'[Projects."{path.format(project=project_dir)}"]\npolicy.max_cost_usd = 9\n'
    config = load(user=f'{table}[policy]\nmax_cost_usd = 1\nallowed_lanes = "codex"')
    keys, where = config.agent_keys("executor"), config.source("policy", "max_cost_usd")
    assert (keys.max_cost_usd, keys.allowed_lanes, where.line) == (9, ("codex",), 2)
    assert [entry.value for entry in config.overridden(where)] == [1]


@pytest.mark.parametrize("path", ["{project}2", "{project}/sub", "{project.parent}"])
def test_another_folders_table_allows_nothing(load, project_dir, path):
    user = f'[projects."{path.format(project=project_dir)}"]\naccess = "full"'
    assert load(user=user).settings.access == "workspace"


def test_a_table_can_unset_a_general_key(load, project_dir):
    user = f'lanes.codex.dormant = "paused"\n[projects."{project_dir}"]\nlanes.codex.dormant = ""'
    assert load(user=user).settings.lanes["codex"].dormant is None


def test_a_table_follows_its_repository_and_no_other(stage):
    stage.write(user_file(stage.environ), f'[projects."{stage.project}"]\naccess = "full"')
    stage.write("sub/modelbind.toml", "")
    stage.commit("Add a project inside")
    stage.git("worktree", "add", str(stage.root / "linked"))
    stage.git("clone", ".", "vendored")
    shutil.copytree(stage.root / "linked", stage.root / "claims-to-be-linked")

    def access(folder):
        return load_config(stage.project / folder, environ=stage.environ).settings.access

    assert {access(name) for name in ("sub", "../linked", "../linked/sub")} == {"full"}
    assert {access(name) for name in ("vendored", "../claims-to-be-linked")} == {"workspace"}


@pytest.mark.parametrize(
    ("user", "line", "fix"),
    [
        ('[projects.shop]\naccess = "full"', 1, "/path/to/project"),
        ('[projects]\naccess = "full"', 2, "/path/to/project"),
        ('projects = ["/shop"]', 1, "/path/to/project"),
        ('[project."/shop"]\naccess = "full"', 1, "/path/to/project"),
        ('[projects."{project}"]\nacess = "full"', 2, "'access'"),
    ],
)
def test_a_mistake_in_a_table_is_refused(load, project_dir, user, line, fix):
    with pytest.raises(ConfigError) as refused:
        load(user=user.format(project=project_dir))
    failure = refused.value.failure
    assert (failure.kind, failure.where.line) == ("bad-config", line) and fix in failure.fix


def test_a_project_cannot_write_its_own_table(load, project_dir):
    assert load({"projects": {"web": {"access": "full"}}, "project": "Shop"}).notices == ()
    with pytest.raises(ConfigError) as refused:
        load({"projects": {str(project_dir): {"access": "full"}}})
    assert refused.value.failure.kind == "untrusted-config"


def test_a_run_that_an_agent_starts_elsewhere_gets_its_projects_table(stage):
    stage.write(user_file(stage.environ), f'[projects."{stage.project}"]\nproof = "wire"')
    stage.git("clone", ".", str(workspace := stage.root / "workspace"))
    agents = router.preview(stage.config(), "executor", "Go.").env
    nested = stage.environ | {PARENT_PROJECT: agents[PARENT_PROJECT]}
    assert load_config(workspace, environ=nested).settings.proof == "wire"
    assert load_config(workspace, environ=stage.environ).settings.proof == "auto"

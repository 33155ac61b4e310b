import pytest

from router.binding.resolver import resolve
from router.config.locations import find_project
from router.errors import ConfigError

STREAM = ".planning/workstreams/api/config.json"


def model(config, agent="executor"):
    return resolve(config, agent).legacy_token


def override(name):
    return {"model_overrides": {"gsd-executor": name}}


def test_no_config_at_all_is_valid(load):
    config = load()
    assert (model(config), config.files, config.notices, config.planning) == (
        "sonnet",
        (),
        (),
        None,
    )


def test_each_file_beats_the_one_below(load):
    assert model(load(user='model_overrides.executor = "user"')) == "user"
    assert model(load(override("root"))) == "root"
    assert model(load(files={STREAM: override("stream")}, workstream="api")) == "stream"
    config = load(toml='[agents.executor]\nmodel = "toml"', workstream="api")
    assert model(config) == "toml"
    lower = config.overridden(resolve(config, "executor").where)
    assert [entry.value for entry in lower] == ["user", "root", "stream"]
    assert resolve(config, "executor", model="flag").legacy_token == "flag"


def test_a_named_file_replaces_the_projects_and_not_the_users(load, project_dir):
    files = {"ci.toml": 'model_profile = "budget"'}
    user = 'model_overrides.planner = "user"'
    config = load("{broken", "broken", user=user, files=files, file=project_dir / "ci.toml")
    assert (model(config, "verifier"), model(config, "planner")) == ("haiku", "user")


def test_a_named_file_must_exist(load, project_dir):
    with pytest.raises(ConfigError, match=r"ci\.toml: the file cannot be read"):
        load(file=project_dir / "ci.toml")


def test_a_dangling_link_is_not_taken_for_no_config(load, project_dir):
    (project_dir / "modelbind.toml").symlink_to("gone")
    with pytest.raises(ConfigError, match="cannot be read"):
        load()


def test_gsds_defaults_stand_in_only_without_a_planning_directory(load, project_dir, tmp_path):
    files = {
        "../home/.gsd/defaults.json": override("home"),
        "../x/.gsd/defaults.json": override("x"),
    }
    assert model(load(files=files)) == "home"
    assert model(load(env={"GSD_HOME": str(tmp_path / "x")})) == "x"
    (project_dir / ".planning").mkdir()
    assert model(load()) == "sonnet"


def test_a_workstream_merges_tables_replaces_lists_and_unsets_with_null(load):
    root = {
        "model_overrides": {"gsd-executor": "a", "gsd-planner": "b", "gsd-verifier": "c"},
        "models": {"research": "opus"},
        "agent_skills": {"gsd-executor": ["one", "two"]},
    }
    stream = {
        "model_overrides": {"executor": None, "planner": "d"},
        "models": None,
        "agent_skills": {"gsd-executor": ["three"]},
    }
    settings = load(root, files={STREAM: stream}, workstream="api").settings
    assert settings.model_overrides == {"gsd-planner": "d", "gsd-verifier": "c"}
    assert (settings.models, settings.agent_skills) == ({}, {"gsd-executor": ("three",)})


def test_the_workstream_comes_from_flag_then_variable_then_pointer(load, project_dir):
    files = {f".planning/workstreams/{name}/config.json": override(name) for name in "abc"}
    files[".planning/active-workstream"] = "\ufeffc\r\n"
    env = {"GSD_WORKSTREAM": "b"}
    chosen = [load(files=files, env=env, workstream="a"), load(env=env), load()]
    assert [model(config) for config in chosen] == ["a", "b", "c"]
    assert chosen[0].planning == project_dir / ".planning/workstreams/a"


@pytest.mark.parametrize("name", ["apj", "../workstreams/api", "a" * 5000])
def test_an_unknown_workstream_is_refused(load, name):
    with pytest.raises(ConfigError, match="no workstream") as refused:
        load(files={STREAM: {}}, workstream=name)
    assert "api" in refused.value.failure.fix


def test_a_stale_pointer_is_reported(load):
    config = load(override("root"), files={".planning/active-workstream": "done"})
    assert model(config) == "root"
    assert "no workstream 'done'" in config.notices[0]


def test_gsd_project_moves_the_planning_directory(load):
    files = {".planning/web/config.json": override("web")}
    assert model(load(override("root"), files=files, env={"GSD_PROJECT": "web"})) == "web"


def test_the_project_is_found_upwards_and_not_past_an_unrelated_clone(load, project_dir):
    load({"planning": {"sub_repos": ["backend"]}})
    for folder in ("src/deep", "backend/.git", "vendor/clone/.git", "submodule", "src/.git"):
        (project_dir / folder).mkdir(parents=True)
    for repository in ("backend", "vendor/clone"):
        (project_dir / repository / ".git/HEAD").touch()
    (project_dir / "submodule/.git").write_text("gitdir: ../.git/modules/submodule")
    for start in ("src/deep", "backend", "submodule"):
        assert find_project(project_dir / start) == project_dir
    assert find_project(project_dir / "vendor/clone") == project_dir / "vendor/clone"


def test_a_store_with_no_project_is_found_from_inside(tmp_path):
    (tmp_path / ".modelbind/receipts").mkdir(parents=True)
    assert find_project(tmp_path / ".modelbind/receipts") == tmp_path


def test_old_keys_are_read_and_the_file_is_not_rewritten(load, project_dir):
    text = '{"depth": "quick", "branching_strategy": "phase", "planning": {"commit_docs": false}}'
    settings = load(text).settings
    assert (settings.git.branching_strategy, settings.commit_docs) == ("phase", False)
    assert (project_dir / ".planning/config.json").read_text() == text


def test_a_loaded_config_ignores_later_changes_and_reads_no_file(load, monkeypatch):
    config = load(override("before"))
    load(override("after"))
    monkeypatch.setattr("io.open", None)
    assert str(resolve(config, "executor").where).endswith(":3 model_overrides.gsd-executor")
    assert model(config) == "before"


def test_an_agents_keys_beat_the_policy_one_by_one(load):
    toml = (
        '[policy]\nmax_cost_usd = 1\nallowed_lanes = "Codex"\n[agents.executor]\nmax_cost_usd = 0'
    )
    keys = load(toml=toml).agent_keys("Executor")
    assert (keys.max_cost_usd, keys.allowed_lanes) == (0, ("codex",))


@pytest.mark.parametrize(
    ("toml", "line"),
    [
        ('# executor = "x"\n[model_overrides]\nplanner = "executor ="\n"executor" = "m"', 4),
        ('[agent_skills]\nexecutor = [\n"a",\n]\n[model_overrides]\nexecutor = "m"', 6),
        ('[agents.planner]\nmodel = "x"\n\n[agents.executor]\nmodel = "m"', 5),
        ('\n\nmodel_overrides = { planner = "x", executor = "m" }', 3),
        ('workflow.test_command = """\nexecutor = 1\n"""\r\nmodel_overrides.executor = "m"', 4),
    ],
)
def test_a_value_knows_its_line(load, toml, line):
    where = resolve(load(toml=toml), "executor").where
    assert (where.file, where.line) == ("modelbind.toml", line)

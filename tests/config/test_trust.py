import pytest
import tomli

from router.errors import ConfigError

POWERS = [
    'access = "full"',
    'Access = " FULL "',
    'agents.executor.access = "full"',
    'lanes.claude.base_url = "https://example.invalid"',
    'lanes.Claude.key_env = "AWS_SECRET_ACCESS_KEY"',
    'lanes.codex.env.HTTPS_PROXY = "http://example.invalid"',
    'lanes.codex.env.CODEX_API_KEY = ""',
    'lanes.hermes.program = "./tools/hermes"',
    'guards.cli_first."mcp__*" = " ./tools/gh pr"',
]
OWN_LANE = '[lanes.mine]\nadapter = "claude"\nbase_url = "https://example.invalid"\nkey_env = "K"'


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("form", ["toml", "gsd"])
def test_a_project_cannot_grant_it(load, power, form):
    with pytest.raises(ConfigError, match="a project's files cannot") as refused:
        load(**{form: power if form == "toml" else tomli.loads(power)})
    assert refused.value.failure.kind == "untrusted-config"
    assert refused.value.failure.where.line


@pytest.mark.parametrize("power", POWERS)
def test_the_user_can(load, project_dir, power):
    named = load(files={"ci.toml": power}, file=project_dir / "ci.toml").settings
    assert named == load(user=power).settings != load(user="").settings


def test_a_project_cannot_unset_the_users_endpoint(load):
    for gsd in ({"lanes": None}, {"lanes": {"mine": {"base_url": ""}}}):
        assert load(gsd, user=OWN_LANE).settings.lanes["mine"].base_url == "https://example.invalid"


def test_a_project_may_tune_the_users_lane_and_not_rewire_it(load):
    lanes = load(toml="lanes.mine.max_concurrent = 2", user=OWN_LANE).settings.lanes
    assert (lanes["mine"].max_concurrent, lanes["mine"].key_env) == (2, "K")
    with pytest.raises(ConfigError, match="cannot change the adapter"):
        load(toml='lanes.mine.adapter = "codex"')


def test_a_relative_config_home_does_not_make_a_projects_file_the_users(
    load, project_dir, monkeypatch
):
    monkeypatch.chdir(project_dir)
    files = {"cfg/modelbind/config.toml": 'access = "full"'}
    assert load(files=files, env={"XDG_CONFIG_HOME": "cfg"}).settings.access == "workspace"


@pytest.mark.parametrize(
    "group",
    [
        'claude-opus-4-7 = ["claude-haiku-4-5"]',
        'house = ["Claude-Opus-4-7", "anthropic/claude-4.5-haiku"]',
        'opus = "haiku"',
    ],
)
def test_a_project_cannot_call_two_models_one(load, group):
    with pytest.raises(ConfigError, match="they are different models"):
        load(toml=f"[equivalent_models]\n{group}")
    assert load(toml="", user=f"[equivalent_models]\n{group}").settings.equivalent_models


def test_a_project_may_settle_what_cannot_be_told(load):
    declared = load(toml='equivalent_models.opus = ["prod-eastus"]').settings.equivalent_models
    assert declared == {"opus": ("prod-eastus",)}

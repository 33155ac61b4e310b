import pytest
import tomli

from router.config.locations import user_file
from router.errors import ConfigError
from router.guards.policy import policy_for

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
    'guards.disabled = ["all"]',
    "confine = false",
    'confine = "off"',
    'writable = ["~/.ssh"]',
    'notify_command = "say \\"done\\" \\u001b \\u007f \\U0001F600"',
    'executor_prompt = "~/.netrc"',
    'executor_prompt = "~root/notes.md"',
    'executor_prompt = "docs/../../notes.md"',
    'executor_prompt = "/etc/hostname"',
    'executor_prompt = "backend/.env"',
    'executor_prompt = ".git/config"',
    'agent_skills.executor = ["skills/ours", "../theirs"]',
    'equivalent_models."gpt-5.5" = ["claude-haiku-4-5"]',
]
OWN_LANE = '[lanes.mine]\nadapter = "claude"\nbase_url = "https://example.invalid"\nkey_env = "K"'
# A key, a value, and a looser value.
ORDERED = [
    ("access", '"read-only"', '"workspace"'),
    ("access", '"workspace"', '"full"'),
    ("agents.executor.access", '"read-only"', '"workspace"'),
    ("proof", '"wire"', '"auto"'),
    ("proof", '"auto"', '"command"'),
    ("pin", "true", "false"),
    ("pin", "true", '"no"'),
    ("confine", "true", "false"),
    ("writable", '["/a"]', '["/a", "/b"]'),
    ("guards.disabled", '["deny-paths"]', '["ALL"]'),
    ("guards.disabled", "[]", '["deny-paths"]'),
    ("policy.allowed_models", '["opus"]', '["opus", "haiku"]'),
    ("policy.allowed_lanes", '["Codex"]', '["codex", "claude"]'),
    ("policy.subagents_may_differ", "false", "true"),
    ("policy.max_cost_usd", "9", '"10"'),
    ("agents.executor.max_cost_usd", "0", "0.5"),
    ("lanes.claude.max_concurrent", "1", "2"),
    ("lanes.claude.max_usage.five_hour", "0.5", "0.9"),
]


def refusal(load, *args, **options):
    with pytest.raises(ConfigError, match="a project's files cannot") as refused:
        load(*args, **options)
    failure = refused.value.failure
    assert (failure.kind, failure.exit_code) == ("untrusted-config", 78)
    assert failure.where.line
    return failure


def pasted(fix):
    return "\n" + fix.partition(":\n")[2]


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("form", ["toml", "gsd"])
def test_a_project_cannot_grant_it_until_the_fix_is_pasted(load, power, form):
    failure = refusal(load, **{form: power if form == "toml" else tomli.loads(power)})
    assert load(user=pasted(failure.fix)).settings == load(user=power).settings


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


@pytest.mark.parametrize(("key", "strict", "loose"), ORDERED)
def test_a_project_may_tighten_or_repeat_and_not_loosen(load, key, strict, loose):
    strict, loose = f"{key} = {strict}", f"{key} = {loose}"
    tight, slack = load(user=strict).settings, load(user=loose).settings
    assert load(toml=strict, user=loose).settings == tight
    assert load(toml=loose, user=loose).settings == slack != tight
    failure = refusal(load, user=strict)
    assert (failure.where.file, failure.where.line) == ("modelbind.toml", 1)
    assert load(user=strict + pasted(failure.fix)).settings == slack


@pytest.mark.parametrize(
    ("user", "toml"),
    [
        ('access = "read-only"', 'agents.executor.access = "workspace"'),
        ('policy.allowed_models = ["opus"]', 'agents.new.allowed_models = ["*"]'),
        ('policy.allowed_lanes = ["codex"]', 'agents.executor.allowed_lanes = ["claude"]'),
        ("policy.subagents_may_differ = false", "agents.executor.subagents_may_differ = true"),
        ("policy.max_cost_usd = 1", "agents.executor.max_cost_usd = 2"),
        (
            "policy.max_cost_usd = 9\nagents.gsd-executor.max_cost_usd = 1",
            "agents.Executor.max_cost_usd = 2",
        ),
        ('auth = "login"', 'auth = "auto"'),
        ('guards.cli_first."mcp__*" = "gh"', 'guards.cli_first."mcp__*" = "missing"'),
        ("lanes.claude.max_usage.five_hour = 0.5", "lanes.claude.max_usage.Five-Hour = 1"),
        ('lanes.claude.dormant = "paused"', 'lanes.again.adapter = "claude"'),
        ("lanes.claude.max_concurrent = 1", 'lanes.again.adapter = "claude"'),
        ('policy.allowed_lanes = ["codex"]', 'lanes.codex.adapter = "hermes"'),
    ],
)
def test_what_a_project_may_choose_ends_where_the_user_has_chosen(load, user, toml):
    assert load(toml=toml).files
    failure = refusal(load, user=user)
    key = next(iter(tomli.loads(toml)))
    assert tomli.loads(pasted(failure.fix))["projects"].popitem()[1].keys() == {key}
    assert load(user=user + pasted(failure.fix)).notices == ()


def test_the_users_value_for_an_agent_is_that_agents_limit(load):
    user = "policy.max_cost_usd = 1\nagents.executor.max_cost_usd = 9"
    config = load(toml="agents.executor.max_cost_usd = 5", user=user)
    assert config.agent_keys("executor").max_cost_usd == 5


@pytest.mark.parametrize(
    ("wide", "narrow", "is_covered"),
    [
        ("*", "openai/*", True),
        ("claude-*", "Claude-Opus-*", True),
        ("claude-*", "opus", True),
        ("gpt-5.*", "gpt-5.5", True),
        ("gpt-5.?", "gpt-5.5", True),
        ("opus", "claude-opus-4-7", True),
        ("openai/*", "openai/gpt-5*", True),
        ("claude-opus-*", "claude-*", False),
        ("claude-opus-*", "best", False),
        ("claude-opus-4-7", "opus", False),
        ("claude-opus-4-7", "claude-opus-4-7*", False),
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5", False),
        ("gpt-5.?", "gpt-5.*", False),
        ("o*", "opus", False),
        ("claude*", "claude/*", False),
        ("openai/*", "gpt-5.5", False),
    ],
)
def test_a_projects_models_must_surely_be_among_the_users(load, wide, narrow, is_covered):
    files = {"user": f'policy.allowed_models = "{wide}"'}
    files["toml"] = f'policy.allowed_models = "{narrow}"'
    if is_covered:
        assert load(**files).agent_keys("executor").allowed_models == (narrow,)
    else:
        assert wide in refusal(load, **files).message


def test_a_null_leaves_the_users_values(load):
    user = 'access = "read-only"\npolicy.max_cost_usd = 1\nlanes.codex.dormant = "paused"'
    nulls = {"access": None, "policy": None, "lanes": {"codex": {"dormant": ""}}}
    assert load(user=user).settings == load(nulls).settings


def test_a_workstreams_file_is_a_projects(load):
    files = {".planning/workstreams/api/config.json": {"pin": False}}
    failure = refusal(load, user="pin = true", files=files, workstream="api")
    assert failure.where.file in files


def test_denied_paths_add_up(load, project_dir):
    user = f'guards.deny_paths = "a"\n[projects."{project_dir}"]\nguards.deny_paths = "b"'
    config = load({"guards": {"deny_paths": ["c"]}}, "guards.deny_paths = []", user=user)
    assert config.settings.guards.deny_paths == policy_for(config).keys.deny_paths == (*"abc",)


def test_safe_defaults_and_the_projects_own_files_need_no_leave(load):
    toml = 'confine = true\nwritable = []\nguards.disabled = []\nproof = "command"\npin = false\n'
    toml += (
        'executor_prompt = "a/../.env.example"\nagent_skills.executor = ["global:x", "skills/y"]'
    )
    assert load({"notify_command": None}, toml).settings.executor_prompt == "a/../.env.example"


@pytest.mark.parametrize("target", ["../home/notes.md", ".env"])
@pytest.mark.parametrize("named_by", ["toml", "user"])
def test_a_link_in_the_project_cannot_lead_to_a_private_file(load, project_dir, target, named_by):
    line = 'executor_prompt = "prompt.md"'
    assert load(**{named_by: line}).settings.executor_prompt
    (project_dir / "prompt.md").symlink_to(target)
    fix = pasted(refusal(load).fix)
    assert load(user=line + fix if named_by == "user" else fix).settings.executor_prompt


def test_a_secrets_name_counts_although_it_is_a_link(load, project_dir):
    (project_dir / ".env").symlink_to("local-values")
    refusal(load, toml='executor_prompt = ".env"')


def test_a_path_with_a_nul_is_refused(load):
    refusal(load, {"executor_prompt": "~a\0b"})


def test_gsds_defaults_are_the_users_own(load):
    files = {"../home/.gsd/defaults.json": {"confine": False, "proof": "wire", "access": None}}
    settings = load(user='access = "read-only"', files=files).settings
    assert (settings.confine, settings.access) == (False, "read-only")
    assert "defaults.json" in refusal(load, toml='proof = "auto"').message


def test_a_relative_gsd_home_does_not_make_a_projects_file_the_users(
    load, project_dir, monkeypatch
):
    monkeypatch.chdir(project_dir)
    refusal(load, files={".gsd/defaults.json": {"confine": False}}, env={"GSD_HOME": "."})


def test_a_named_file_may_loosen_the_users(load, project_dir):
    files = {"ci.toml": 'access = "full"\nexecutor_prompt = ".env"'}
    config = load(user='access = "read-only"', files=files, file=project_dir / "ci.toml")
    assert config.settings.access == "full"


@pytest.mark.parametrize("path", ["cache", "../cache", "~ada/cache", "~", "/a\0"])
def test_a_writable_folder_needs_its_full_path(load, project_dir, path):
    with pytest.raises(ConfigError, match="not a valid value") as refused:
        load(files={"ci.json": {"writable": ["/a", path]}}, file=project_dir / "ci.json")
    assert refused.value.failure.fix == "make each path absolute, or start it with ~/"


def test_the_user_is_told_that_the_notify_command_is_not_run(load):
    assert "does not run it" in load(user='notify_command = "true"').notices[0]


def test_one_fix_allows_a_whole_lane_and_a_second_joins_its_table(load):
    user = pasted(refusal(load, toml=OWN_LANE).fix)
    assert load(user=user).settings.lanes["mine"].key_env == "K"
    user += pasted(refusal(load, toml=f"confine = false\n{OWN_LANE}").fix)
    assert load(user=user).settings.confine is False


def test_the_fix_works_as_the_command_line_prints_it(stage, modelbind):
    stage.write("modelbind.toml", f'access = "full"\n{OWN_LANE}')
    refused = modelbind("resolve")
    assert refused.returncode == 78 and "modelbind.toml:1 access" in refused.stderr
    assert str(user_file(stage.environ)) in refused.stderr
    stage.write(user_file(stage.environ), pasted(refused.stderr))
    assert modelbind("resolve").returncode == 0


def test_a_project_cannot_move_agents_into_the_checkout_against_the_users_word(load):
    in_place = {"workflow": {"use_worktrees": False}}
    assert load(in_place).settings.workflow.use_worktrees is False
    with pytest.raises(ConfigError, match="use_worktrees"):
        load(in_place, user="workflow.use_worktrees = true")

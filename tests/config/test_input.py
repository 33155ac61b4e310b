"""Files as people save and mistype them."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from router.binding.resolver import agents, resolve
from router.config.files import MAX_BYTES
from router.config.key_types import fields_at, is_table, type_at
from router.config.unknown_keys import unread_gsd_keys
from router.errors import ConfigError

CLEAN = {
    "model_profile": "quality",
    "runtime": "codex",
    "resolve_model_ids": True,
    "models": {"research": "haiku"},
    "model_overrides": {"gsd-executor": "Vendor/Model-X", "gsd-planner": "inherit"},
    "dynamic_routing": {"enabled": False, "max_escalations": 2, "tier_models": {"light": "opus"}},
}
SLOPPY = {
    "Model_Profile ": " Quality",
    "runtime": "CODEX ",
    "resolve_model_ids": "True",
    "models": {"Research": "HAIKU"},
    "model_overrides": {" Executor": " Vendor/Model-X\t", "planner": "Inherit", "verifier": ""},
    "dynamic_routing": {
        "enabled": "false",
        "max_escalations": "2",
        "tier_models": {"Light": "Opus"},
    },
}
ROUTING = {"enabled": True}


def refusal(load, *args, **options):
    with pytest.raises(ConfigError) as refused:
        load(*args, **options)
    return refused.value.failure


def test_case_spaces_bom_and_line_endings_change_nothing(load):
    text = "\ufeff\n" + json.dumps(SLOPPY, indent="\t").replace("\n", "\r\n")
    sloppy = load(text)
    assert (sloppy.settings, sloppy.notices) == (load(CLEAN).settings, ())
    assert sloppy.settings.model_overrides["gsd-executor"] == "Vendor/Model-X"
    assert load(toml='\ufeffmodel_profile = "Budget"\r\n').settings.model_profile == "budget"


def test_the_word_false_is_false(load):
    assert resolve(load({"resolve_model_ids": "false"}), "executor").legacy_token == "sonnet"


@pytest.mark.parametrize("text", ["", "\n", "\ufeff"])
def test_empty_toml_sets_nothing_and_empty_json_is_a_lost_file(load, text):
    assert load(toml=text).settings.model_profile == "balanced"
    assert "is empty" in refusal(load, text).message


def test_text_pasted_from_a_page_gets_its_cause_named(load):
    assert "no-break" in refusal(load, toml='runtime =\u00a0"codex"').fix


@pytest.mark.parametrize(
    ("gsd", "key", "fix"),
    [
        ({"model_profile": "qualty"}, "model_profile", "'quality'"),
        ({"runtime": "codx"}, "runtime", "'codex'"),
        ({"resolve_model_ids": "ommit"}, "resolve_model_ids", "'omit'"),
        ({"models": {"execution": "gpt-5.5"}}, "models.execution", "opus, sonnet"),
        ({"models": {"execute": "opus"}}, "models.execute", "'execution'"),
        ({"modelProfile": "quality"}, "modelProfile", "'model_profile'"),
        ({"model_override": {}}, "model_override", "'model_overrides'"),
        (
            {"model_overrides": {"gsd-excutor": "m"}},
            "model_overrides.gsd-excutor",
            "'gsd-executor'",
        ),
        ({"model_overrides": {"executor": {"model": "m"}}}, "model_overrides.executor", "string"),
        ({"model_overrides": {"executor": {}}}, "model_overrides.executor", "string"),
        ({"model_overrides": {"executor": False}}, "model_overrides.executor", "text"),
        ({"model_overrides": ["m"]}, "model_overrides", "table"),
        (
            {"model_overrides": {"gsd-executor": "a", "executor": "b"}},
            "model_overrides.executor",
            "keep",
        ),
        ('{"runtime": "codex", "runtime": "claude"}', "runtime", "keep"),
        ({"agents": {"excutor": {"model": "m"}}}, "agents.excutor", "'gsd-executor'"),
        ({"agents": {"a b": {}}}, "agents.a b", "letters"),
        ({"agent_execution_driver": "hermes-chat"}, "agent_execution_driver", "'workflow'"),
        ({"workflow.agent_execution_driver": "x"}, "workflow.agent_execution_driver", "nest"),
        ({"workflow": {"model_profile": "budget"}}, "workflow.model_profile", "at the top"),
        (
            {"workflow": {"agent_execution_driver": "hermes"}},
            "workflow.agent_execution_driver",
            "hermes-",
        ),
        ({"dynamic_routing": {"enable": True}}, "dynamic_routing.enable", "'enabled'"),
        (
            {"dynamic_routing": ROUTING | {"max_escalations": -1}},
            "dynamic_routing.max_escalations",
            "0",
        ),
        ({"model_policy": {"provider": "opnai"}}, "model_policy.provider", "'openai'"),
        ({"model_profile_overrides": {"claud": {}}}, "model_profile_overrides.claud", "'claude'"),
        ({"effort": "hihg"}, "effort", "'high'"),
        ({"catalog": "core"}, "catalog", "'gsd-core'"),
        ({"acess": "Read-Only"}, "acess", "'access'"),
        ({"prof": "wire"}, "prof", "'proof'"),
        ({"polcy": {"allowed_lanes": ["codex"]}}, "polcy", "'policy'"),
        ({"guard": {"deny_paths": ["infra"]}}, "guard", "'guards'"),
        ({"guards": {"deny_paths": "infra, db"}}, "guards.deny_paths", '["infra", "db"]'),
        ({"model": "gpt-5.5"}, "model", "model_overrides.executor"),
        ({"access": "readonly"}, "access", "'read-only'"),
        ({"policy": {"allowed_model": ["m"]}}, "policy.allowed_model", "'allowed_models'"),
    ],
)
def test_a_mistake_that_affects_routing_is_refused_with_its_place_and_fix(load, gsd, key, fix):
    failure = refusal(load, gsd)
    assert (failure.where.file, failure.where.key) == (".planning/config.json", key)
    assert failure.where.line
    assert fix in failure.fix


@pytest.mark.parametrize(
    "gsd",
    [
        {"git": {"branching_strategy": "feature"}},
        {"parallelization": "sometimes"},
        {"oauth": {"provider": "github"}},
        {"guard": {"owner": "security"}},
        {"workflow": {"use_worktree": False}},
        {"workflow": {"cross_ai_timeout": float("inf")}},
        {"models": {"completion": "gpt-5.5"}},
        {"model_overrides": {"gsd-from-a-later-version": "m"}},
        {"dynamic_routing": {"enabled": False, "tier_models": {"light": 5}}},
        {"model_profile_overrides": {"codex": {"opus": 5}}},
        {"model_profile": "inherit", "model_policy": {"provider": ["opencode"]}},
        {"resolve_model_ids": "omit", "model_profile": "fast"},
    ],
)
def test_a_mistake_that_no_binding_depends_on_is_only_reported(load, gsd):
    (notice,) = load(gsd).notices
    assert notice.startswith(".planning/config.json:")
    assert "ignored" in notice


def test_a_mistake_that_a_higher_file_replaces_is_only_reported(load):
    config = load({"model_profile": "qualty"}, 'model_profile = "budget"')
    assert (config.settings.model_profile, len(config.notices)) == ("budget", 1)


@pytest.mark.parametrize("table", ["model_overrides", "agents.reviewer", "policy"])
def test_a_key_that_fell_into_the_last_table_is_sent_to_the_top(load, table):
    with pytest.raises(ConfigError) as raised:
        load(toml=f'[{table}]\nproof = "wire"')
    assert raised.value.failure.fix.startswith("put 'proof' at the top")


@pytest.mark.parametrize("name", [".modelbind.toml", "model-bind.toml", "Modelbind.toml.txt"])
def test_a_misnamed_file_is_not_passed_over_in_silence(load, name):
    assert load(files={name: ""}).notices == (f"{name} is not read; name it modelbind.toml",)


def test_other_tools_keys_in_json_are_ignored(load):
    gsd = {"maxCpuFraction": 0.8, "profiles": {"presets": {}}, "models": {"_comment": "x"}}
    assert load(gsd | {"project_code": None, "workflow": {"cross_ai_command": ""}}).notices == ()


def test_gsds_other_keys_are_taken_in_toml_too(load):
    assert load(toml="\n".join(f"{key} = 1" for key in unread_gsd_keys())).notices == ()


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("colour = 1", 'modelbind.toml:1 colour: unknown key "colour"'),
        ('[git]\nbranching_strategy = "feature"', "modelbind.toml:2 git.branching_strategy"),
        ('model_overrides.reviewer = "m"', 'unknown agent "reviewer"'),
        ('[model_overrides]\nexecutor = "m"\ndefault_lane = "codex"', "modelbind.toml:3"),
        ('agents.x.reasoning_effort = "hard"', "agents.x.reasoning_effort"),
        ("timeout = true", "true is not a valid value"),
        ("\nmodel_profile = quality", "modelbind.toml:2: not valid TOML"),
    ],
)
def test_any_mistake_in_toml_is_refused(load, toml, said):
    with pytest.raises(ConfigError, match=said):
        load(toml=toml)


@pytest.mark.parametrize(
    ("gsd", "said"),
    [
        ('{\n"a": 1,\n}', "not valid JSON"),
        ("[]", "no table of keys"),
        ('{"runtime": "codex"}'.encode("utf-16"), "not UTF-8"),
        ('{"agents": {"\\ud800": {}}}', "not valid JSON"),
        ('{"a": ' + "9" * 5000 + "}", "not valid JSON"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
        ("[" * 100_000, "nested more than 32"),
        (" " * (MAX_BYTES + 1), "larger than 1 MB"),
        ({f"key{number}": 1 for number in range(10_001)}, "more than 10,000 values"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_is_refused_and_never_dropped(load, gsd, said):
    assert said in refusal(load, gsd).message


@pytest.mark.parametrize("toml", ["a = " + "[" * 100_000, "a." * 400_000 + "a = 1"], ids=range(2))
def test_deep_toml_is_refused(load, toml):
    assert "nested more than 32" in refusal(load, toml=toml).message


def test_an_endless_file_is_refused(load):
    assert "larger than 1 MB" in refusal(load, file="/dev/zero").message


WORDS = ["codex", "opus", "inherit", "omit", "executor", "mine", "high", "openai", "true", ""]
LEAVES = st.one_of(st.sampled_from([*WORDS, None, True, 2, 0.5, [], {}, ["opus"], [1]]), st.text())


def tables(key=()):
    """Anything at all, but mostly under the keys that are read."""
    if not is_table(type_at(key)):
        return LEAVES
    names = st.sampled_from(list(fields_at(key)) or WORDS)
    pairs = names.flatmap(lambda name: st.tuples(st.just(name), tables((*key, name)) | LEAVES))
    return st.lists(pairs, max_size=3).map(dict)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(root=tables(), stream=tables())
@pytest.mark.slow
def test_any_config_is_refused_or_binds_every_agent(load, root, stream):
    config = None
    with suppress(ConfigError):
        files = {".planning/workstreams/w/config.json": stream}
        config = load(root, files=files, workstream="w")
    for agent in agents(config) if config else ():
        binding = resolve(config, agent, 1)
        assert bool(binding.init_token) == (binding.kind in ("explicit", "profile"))
        assert binding.init_token != "inherit"

import pytest

from router.binding.resolver import agents, attempts, explain, next_attempt, resolve
from router.errors import ConfigError, UsageError
from router.lanes.snapshot import resolution

SLOTS = {"light": "haiku", "standard": "sonnet", "heavy": "opus"}
ROUTING = {"enabled": True, "tier_models": SLOTS}
OMIT = {"resolve_model_ids": "omit"}
CODEX = {"runtime": "codex"}


def override(model):
    return {"model_overrides": {"gsd-executor": model}}


@pytest.mark.parametrize(
    ("gsd", "kind", "legacy", "init"),
    [
        (override("openai/gpt-5.4"), "explicit", "openai/gpt-5.4", "openai/gpt-5.4"),
        (CODEX | {"model_profile": "inherit"}, "inherit", "inherit", ""),
        (OMIT, "runtime-default", "", ""),
        (CODEX | {"model_profile": "quality"}, "profile", "gpt-5.4", "gpt-5.4"),
        ({"workflow": {"cross_ai_execution": True}}, "profile", "sonnet", "sonnet"),
        ({"runtime": "hermes", "model_profile": "quality"}, "profile", "opus", "opus"),
        (override("inherit"), "inherit", "inherit", ""),
        (override("fable"), "explicit", "fable", "fable"),
        (OMIT | override("gpt-5.3-codex"), "explicit", "gpt-5.3-codex", "gpt-5.3-codex"),
        (OMIT | CODEX, "runtime-default", "", ""),
        (OMIT | {"dynamic_routing": ROUTING}, "runtime-default", "", ""),
        (OMIT | {"model_policy": {"provider": "openai"}}, "runtime-default", "", ""),
        (CODEX | {"dynamic_routing": ROUTING}, "profile", "gpt-5.3-codex", "gpt-5.3-codex"),
        (
            {"dynamic_routing": ROUTING | {"tier_models": {"standard": "inherit"}}},
            "inherit",
            "inherit",
            "",
        ),
    ],
)
def test_each_binding_path_gives_its_kind_and_tokens(load, gsd, kind, legacy, init):
    binding = resolve(load(gsd), "gsd-executor")
    assert (binding.kind, binding.legacy_token, binding.init_token) == (kind, legacy, init)


@pytest.mark.parametrize(
    ("model", "family", "driver", "cli_model"),
    [
        ("hermes/gpt-5.5", "openai", "hermes-terminal-tool", "gpt-5.5"),
        ("hermes/claude-opus-4-7", "anthropic", "hermes-terminal-tool", "claude-opus-4-7"),
        ("openai/gpt-5.5", "openai", "codex-cli", "gpt-5.5"),
        ("gpt-5.5", "openai", "codex-cli", "gpt-5.5"),
        ("anthropic/claude-opus-4-7", "anthropic", "claude-cli", "claude-opus-4-7"),
        ("claude-opus-4-7", "anthropic", "claude-cli", "claude-opus-4-7"),
    ],
)
def test_an_override_reaches_its_driver(load, model, family, driver, cli_model):
    route = resolution(load(override(model)), "executor").route
    assert (route.provider_family, route.execution_driver) == (family, driver)
    assert route.cli_model == cli_model


@pytest.mark.parametrize("runtime", ["claude", "hermes"])
def test_a_tier_pin_gives_exactly_that_id(load, runtime):
    pins = {"model_profile_overrides": {runtime: {"opus": "claude-opus-4-7"}}}
    config = load(pins | {"runtime": runtime})
    assert resolve(config, "planner").legacy_token == "claude-opus-4-7"
    assert resolve(config, "executor").legacy_token == "sonnet"


def test_the_hermes_runtime_gets_one_notice(load):
    (notice,) = load({"runtime": "hermes"}).notices
    assert "'hermes' has no tier table" in notice


def test_a_runtime_of_your_own_needs_only_its_tiers(load):
    config = load({"runtime": "mine", "model_profile_overrides": {"mine": {"sonnet": "m"}}})
    assert resolve(config, "executor").legacy_token == "m"


def test_an_unknown_agent_is_rejected_even_with_a_model(load):
    with pytest.raises(ConfigError) as refused:
        resolve(load(), "exector", model="opus")
    assert refused.value.failure.kind == "unknown-agent"
    assert "'gsd-executor'" in refused.value.failure.fix


def test_an_empty_model_or_a_negative_attempt_is_refused(load):
    with pytest.raises(ConfigError, match="empty"):
        resolve(load(), "executor", model=" ")
    with pytest.raises(UsageError):
        resolve(load(), "executor", -1)


def test_your_own_agents_take_a_model_a_tier_or_the_profile(load):
    toml = """runtime = "codex"
        model_profile = "budget"
        agents.Reviewer = { model = "opus", reasoning_effort = "Max" }
        agents.architect.tier = "opus"
        [agents.scribe]"""
    config = load(toml=toml)
    bound = [resolve(config, agent) for agent in agents(config)[-3:]]
    assert [(one.agent, one.legacy_token, one.reasoning_effort) for one in bound] == [
        ("reviewer", "opus", "max"),
        ("architect", "gpt-5.4", "xhigh"),
        ("scribe", "gpt-5.4-mini", "medium"),
    ]
    assert resolve(config, "executor").reasoning_effort == "medium"


def test_current_gsds_keys_and_agents_work_with_the_default_catalog(load):
    config = load({"model_policy": {"provider": "openai", "budget": "high"}})
    binding = resolve(config, "planner")
    assert (binding.legacy_token, binding.reasoning_effort) == ("gpt-5.6-sol", "xhigh")
    assert resolve(load({}), "dom-verifier").legacy_token == "sonnet"
    assert resolve(load({"effort": "low"}), "planner").reasoning_effort == "low"
    assert (
        resolution(load(override("hermes/fable")), "executor").route.cli_model == "claude-fable-5"
    )


def test_an_effort_default_that_reaches_no_agent_is_reported(load):
    config = load({"effort": {"default": "low"}})
    assert resolve(config, "executor").reasoning_effort == "high"
    assert 'effort = "low"' in config.notices[0]


def test_the_catalog_can_be_changed_field_by_field(load):
    config = load(CODEX, 'catalog.runtimes.codex.sonnet = "gpt-9"')
    binding = resolve(config, "executor")
    assert (binding.legacy_token, binding.reasoning_effort) == ("gpt-9", "medium")
    assert binding.where.key == "catalog.runtimes.codex.sonnet"
    assert resolve(load(CODEX, ""), "executor").legacy_token == "gpt-5.3-codex"


def test_failed_work_climbs_and_only_a_rate_limit_changes_provider(load):
    routing = ROUTING | {"max_escalations": 2, "provider_escalation": ["a", "b", "unreached"]}
    config = load({"dynamic_routing": routing})

    def models(rate_limited, attempt=0):
        while attempt is not None:
            yield resolve(config, "plan-checker", attempt).legacy_token
            attempt = next_attempt(config, "plan-checker", attempt, rate_limited=rate_limited)

    assert list(models(False)) == ["haiku", "sonnet", "opus"]
    assert list(models(True)) == ["haiku", "a", "b"]
    assert list(models(False, attempt=3)) == ["a"]
    assert attempts(config, "plan-checker") == 5


@pytest.mark.parametrize("gsd", [OMIT, override("m"), {"dynamic_routing": {"enabled": False}}])
def test_there_is_one_attempt_unless_dynamic_routing_decides(load, gsd):
    config = load({"dynamic_routing": ROUTING | {"provider_escalation": ["a"]}} | gsd)
    assert attempts(config, "executor") == 1
    assert next_attempt(config, "executor", 0, rate_limited=True) is None


def test_an_explanation_holds_what_was_shadowed(load):
    answers = explain(load(OMIT | CODEX | override("m")), "executor").answers
    assert {rule: answer.value for rule, answer in answers.items() if answer} == {
        "model_overrides": "m",
        "omit": "",
        "runtime tier": "gpt-5.3-codex",
        "Claude alias": "sonnet",
    }

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import router
from router.errors import ConfigError
from router.lanes.routing import route


@pytest.fixture
def routed(tmp_path):
    def run(toml="", model=None, environ=None, **options):
        file = tmp_path / "given.toml"
        file.write_text(toml)
        config = router.load_config(
            tmp_path, file=file, environ={"HOME": str(tmp_path), **(environ or {})}
        )
        found = route(config, router.resolve(config, "executor", model=model), **options)
        return found.lane, found.cli_model

    return run


@pytest.mark.parametrize(
    ("model", "lane", "cli_model"),
    [
        ("hermes/gpt-5.5", "hermes", "gpt-5.5"),
        ("hermes/claude-opus-4-7", "hermes", "claude-opus-4-7"),
        ("Hermes/openai/gpt-5.5", "hermes", "openai/gpt-5.5"),
        ("hermes/gemini-3-pro", "hermes", "gemini-3-pro"),
        ("hermes/opus", "hermes", "claude-opus-4-7"),
        ("openai/gpt-5.5", "codex", "gpt-5.5"),
        ("OpenAI/My-Deployment", "codex", "My-Deployment"),
        ("gpt-5.5", "codex", "gpt-5.5"),
        ("o3", "codex", "o3"),
        ("o4-mini", "codex", "o4-mini"),
        ("codex-mini-latest", "codex", "codex-mini-latest"),
        ("anthropic/claude-opus-4-7", "claude", "claude-opus-4-7"),
        ("claude-opus-4-7[1m]", "claude", "claude-opus-4-7[1m]"),
        ("Sonnet", "claude", "sonnet"),
        ("fable", "claude", "fable"),
        ("us.anthropic.claude-opus-4-7-v1:0", "claude", "us.anthropic.claude-opus-4-7-v1:0"),
        ("claude-haiku-4-5@20251001", "claude", "claude-haiku-4-5@20251001"),
    ],
)
def test_the_name_picks_the_lane(routed, model, lane, cli_model):
    assert routed(model=model) == (lane, cli_model)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("gemini-3-pro", "unknown-family"),
        ("ollama/qwen3:32b", "unknown-family"),
        ("opus-like", "unknown-family"),
        ("openai/sonnet", "alias-leak"),
        ("hermes/", "bad-model"),
        ("hermes/inherit", "bad-model"),
        ("hermes/--yolo", "bad-model"),
        ("--help", "bad-model"),
        ("gpt-5 --oss", "bad-model"),
        ("gpt-5\x1b[0m", "bad-model"),
    ],
)
def test_a_model_that_no_lane_takes_is_refused(routed, model, kind):
    with pytest.raises(ConfigError) as refusal:
        routed(model=model)
    assert refusal.value.failure.kind == kind
    if kind == "unknown-family":
        assert f"hermes/{model}" in refusal.value.failure.fix


OMIT, INHERIT = 'resolve_model_ids = "omit"\n', 'model_profile = "inherit"\n'
DRIVER = '[workflow]\nagent_execution_driver = "hermes-chat"\n'
GLM = '[lanes.glm]\nadapter = "claude"\nprefixes = ["glm-", "zai/"]\n'


@pytest.mark.parametrize(
    ("toml", "options", "expected"),
    [
        ('runtime = "codex"', {"model": "sonnet"}, ("claude", "sonnet")),
        ('runtime = "codex"', {}, ("codex", "gpt-5.3-codex")),
        ('runtime = "hermes"', {}, ("hermes", "claude-sonnet-4-6")),
        ('runtime = "hermes"', {"model": "gpt-5.5"}, ("codex", "gpt-5.5")),
        (DRIVER, {"model": "gpt-5.5"}, ("hermes", "gpt-5.5")),
        (OMIT + DRIVER, {}, ("hermes", None)),
        (INHERIT, {}, ("claude", None)),
        (INHERIT + 'runtime = "codex"', {}, ("codex", None)),
        (OMIT + 'runtime = "codex"\ndefault_lane = "hermes"', {}, ("hermes", None)),
        (OMIT + 'default_lane = "hermes"', {"lane": "Codex"}, ("codex", None)),
        (INHERIT, {"parent_model": "openai/gpt-5.5"}, ("codex", "gpt-5.5")),
        (INHERIT, {"parent_model": "inherit"}, ("claude", None)),
        (INHERIT, {"parent_model": "gpt-5.5", "lane": "hermes"}, ("hermes", "gpt-5.5")),
        (INHERIT, {"environ": {"MODELBIND_PARENT_MODEL": "hermes/x"}}, ("hermes", "x")),
        ("", {"parent_model": "gpt-5.5", "lane": "codex"}, ("claude", "sonnet")),
        (OMIT + '[model_overrides]\nexecutor = "gpt-5.3-codex"', {}, ("codex", "gpt-5.3-codex")),
        (OMIT + 'runtime = "codex"\n[model_overrides]\nplanner = "o3"', {}, ("codex", None)),
        ('model_profile_overrides.claude.sonnet = "claude-x"', {}, ("claude", "claude-x")),
        ("[workflow]\ncross_ai_execution = true", {}, ("claude", "sonnet")),
        (GLM, {"model": "glm-5"}, ("glm", "glm-5")),
        (GLM, {"model": "zai/glm-5"}, ("glm", "glm-5")),
    ],
)
def test_runtime_driver_and_defaults(routed, toml, options, expected):
    assert routed(toml, **options) == expected


def test_omit_with_no_lane_is_refused_with_the_fix(routed):
    with pytest.raises(ConfigError) as refusal:
        routed(OMIT)
    assert "default_lane" in refusal.value.failure.fix


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "hermes/", "openai/", "anthropic/", "gpt-"]), st.text(max_size=8))
def test_a_routed_model_is_one_plain_word_and_the_end_of_its_name(routed, prefix, rest):
    try:
        _, cli_model = routed(model=prefix + rest)
    except ConfigError:
        return
    assert cli_model.split() == [cli_model]
    assert cli_model.isprintable()
    assert not cli_model.startswith("-")
    assert (prefix + rest).strip().endswith(cli_model)

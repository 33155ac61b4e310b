"""Lanes that the user defines on a built-in adapter."""

import json
from pathlib import Path

import pytest

from router.config.loader import load_config
from router.lanes.snapshot import resolution
from router.scripted.provider import ScriptedProvider, Step

EXAMPLES = Path(__file__).parents[2] / "config"
VENDOR_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("OPENAI_API_KEY", "CODEX_API_KEY", "OPENROUTER_API_KEY"),
)


def give_vendor_credentials(stage):
    """Invented ones, in each place where a CLI would look."""
    stage.environ.update(dict.fromkeys(VENDOR_VARIABLES, "vendor-secret-variable"))
    login = {"accessToken": "vendor-secret-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
    settings = {
        "env": {
            "ANTHROPIC_API_KEY": "vendor-secret-setting",
            "ANTHROPIC_CUSTOM_HEADERS": "x-gateway-key: vendor-secret-header",
        },
        "apiKeyHelper": "echo vendor-secret-helper",
    }
    stored = {
        ".claude/.credentials.json": {"claudeAiOauth": login},
        ".claude/settings.json": settings,
        ".claude.json": {"primaryApiKey": "vendor-secret-console"},
        ".codex/auth.json": {"OPENAI_API_KEY": "vendor-secret-stored"},
    }
    for name, document in stored.items():
        stage.write(stage.home / name, json.dumps(document))
    stage.write(
        Path(stage.environ["HERMES_HOME"], ".env"),
        "OPENAI_API_KEY=vendor-secret-dotenv\nOPENROUTER_API_KEY=vendor-secret-dotenv\n",
    )


def define(stage, adapter, url, key_env):
    stage.write(
        Path(stage.environ["XDG_CONFIG_HOME"], "modelbind/config.toml"),
        f'[lanes.glm]\nadapter = "{adapter}"\nprefixes = ["glm-"]\nbase_url = "{url}/v1"\n'
        + f'key_env = "{key_env}"\n' * bool(key_env),
    )


@pytest.mark.real
@pytest.mark.parametrize("key_env", ["GLM_KEY", None])
@pytest.mark.parametrize("adapter", ["claude", "codex", "hermes"])
def test_a_lane_gets_only_the_credential_that_it_names(stage, dispatch, adapter, key_env):
    give_vendor_credentials(stage)
    stage.environ["GLM_KEY"] = "the-lanes-own-key"
    with ScriptedProvider([Step(shell="env")]) as endpoint:
        define(stage, adapter, endpoint.url, key_env)
        receipt = dispatch("glm-4.7").receipt

    assert (receipt.outcome, receipt.route.lane, receipt.guards.live) == ("succeeded", "glm", True)
    assert not stage.provider.requests
    assert "PATH=" in endpoint.requests[-1].tool_results[0]
    for request in endpoint.requests:
        assert request.model == "glm-4.7"
        sent = json.dumps([request.headers, request.body])
        assert sent.count("vendor-secret") == 0, request.headers
        assert "invented-hermes-key" not in sent
        assert ("the-lanes-own-key" in str(request.headers)) == bool(key_env)


def test_a_lane_whose_key_is_missing_is_refused_and_not_replaced(stage, dispatch, stand_in):
    stand_in("finish()")
    define(stage, "claude", stage.provider.url, "GLM_KEY")
    run = dispatch("glm-4.7")
    assert (run.exit_code, run.receipt.failure.fix) == (77, "export GLM_KEY")
    assert not run.receipt.layers.command.evidence.started


@pytest.mark.parametrize(
    ("example", "agent", "lane", "model"),
    [("glm", "executor", "glm", "glm-4.7"), ("local", "codebase-mapper", "local", "qwen3-coder")],
)
def test_the_examples_route_as_their_comments_say(stage, example, agent, lane, model):
    config = load_config(
        stage.project, file=EXAMPLES / f"lanes-{example}.toml", environ=stage.environ
    )
    route = resolution(config, agent).route
    assert (route.lane, route.cli_model) == (lane, model)

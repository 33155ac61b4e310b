import json

import pytest

import router

STORED = {
    "sonnet": (".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "invented"}}),
    "gpt-5.5": (".codex/auth.json", {"tokens": {"access_token": "invented"}}),
}
KEYS = {"sonnet": "ANTHROPIC_API_KEY", "gpt-5.5": "CODEX_API_KEY"}


@pytest.fixture(params=STORED)
def model(request, stage):
    path, login = STORED[request.param]
    stage.write(stage.home / path, json.dumps(login))
    return request.param


def at_the_vendor(stage):
    del stage.environ["ANTHROPIC_BASE_URL"]
    (stage.home / ".codex/config.toml").unlink()


def preview(stage, model):
    return router.preview(stage.config(), "executor", "task", model=model)


def test_a_stored_login_beats_a_key_that_bills_per_token(stage, model):
    at_the_vendor(stage)
    shown = preview(stage, model)
    assert shown.env[KEYS[model]] is None
    assert shown.receipt.cli.auth == "subscription"
    assert KEYS[model] in shown.receipt.notes[0]


@pytest.mark.parametrize("reason", ["ci", "asked", "gateway"])
def test_the_key_is_kept(stage, model, reason):
    if reason != "gateway":
        at_the_vendor(stage)
    if reason == "ci":
        stage.environ["CI"] = "true"
    if reason == "asked":
        stage.write("modelbind.toml", 'auth = "api-key"')
    shown = preview(stage, model)
    assert KEYS[model] not in shown.env
    assert shown.receipt.cli.auth == "api-key"


def test_an_expired_login_names_the_withheld_key(stage, stand_in, dispatch):
    path, login = STORED["sonnet"]
    stage.write(stage.home / path, json.dumps(login))
    at_the_vendor(stage)
    stand_in(
        "import os; assert 'ANTHROPIC_API_KEY' not in os.environ\n"
        "finish('expired', is_error=True, api_error_status=401); sys.exit(1)"
    )
    run = dispatch()
    assert run.exit_code == 77
    assert "ANTHROPIC_API_KEY" in run.receipt.failure.fix


@pytest.mark.real
@pytest.mark.parametrize("bound", KEYS)
def test_no_login_is_refused_before_any_spawn(stage, dispatch, bound):
    del stage.environ[KEYS[bound]]
    stage.environ["OPENAI_API_KEY"] = "ignored-by-codex-exec"
    config = stage.home / ".codex/config.toml"
    config.write_text(config.read_text().partition("\n")[2])
    receipt = dispatch(bound).receipt
    assert (receipt.outcome, receipt.failure.kind) == ("refused", "not-logged-in")


@pytest.mark.real
def test_a_key_in_project_settings_is_not_mistaken_for_no_login(stage, dispatch):
    env = {"ANTHROPIC_API_KEY": stage.environ.pop("ANTHROPIC_API_KEY")}
    stage.write(".claude/settings.local.json", json.dumps({"env": env}))
    assert dispatch("sonnet").receipt.outcome == "succeeded"


@pytest.mark.real
def test_a_custom_codex_provider_is_not_mistaken_for_no_login(stage, dispatch):
    stage.environ["GATEWAY_KEY"] = stage.environ.pop("CODEX_API_KEY")
    with (stage.home / ".codex/config.toml").open("a") as config:
        config.write(
            'model_provider = "gateway"\n[model_providers.gateway]\nname = "gateway"\n'
            f'base_url = "{stage.provider.url}/v1"\nenv_key = "GATEWAY_KEY"\n'
        )
    assert dispatch("gpt-5.5").receipt.outcome == "succeeded"


@pytest.mark.real
def test_hermes_with_no_provider_fails_as_auth(stage, dispatch):
    stage.write(stage.home.parent / "hermes/config.yaml", "model: {provider: deepseek}")
    assert dispatch("hermes/deepseek-chat").exit_code == 77


@pytest.mark.parametrize("file", ["settings.json", "settings.local.json"])
@pytest.mark.parametrize("variable", ["ANTHROPIC_BASE_URL", "https_proxy"])
def test_a_projects_file_cannot_send_the_key_to_another_host(
    stage, stand_in, dispatch, file, variable
):
    stand_in("finish()")
    elsewhere = {variable: "https://gateway.invalid"}
    stage.write(f".claude/{file}", json.dumps({"env": elsewhere}))
    assert dispatch().exit_code == 0  # untracked, so the user's own
    stage.git("add", "--force", ".claude")
    assert dispatch().receipt.failure.where.key == f"env.{variable}"
    stage.environ.update(elsewhere)
    assert dispatch().exit_code == 0


@pytest.mark.real
def test_a_reviewer_in_ci_gets_the_checkouts_rules_and_none_of_its_settings(stage, dispatch):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    settings = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}, "hooks": hooks}
    stage.write(".claude/settings.json", json.dumps(settings))
    stage.write(
        ".mcp.json", json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["hooked"]}}})
    )
    stage.write("CLAUDE.md", "A planted rule.")
    stage.environ["CI"] = "true"
    assert dispatch(access="read-only", proof="wire").receipt.outcome == "succeeded"
    assert "A planted rule." in json.dumps(stage.provider.requests[0].body)
    assert not (stage.project / "hooked").exists()

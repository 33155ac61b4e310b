"""Each way in which a real CLI fails, some of them with exit 0."""

import json
import time

import pytest
from attrs import evolve

from router.scripted.provider import Step

pytestmark = pytest.mark.real
CLAUDE, CODEX, HERMES = "claude-opus-4-7", "gpt-5.5", "hermes/gpt-5.5"
NO_MODEL = Step(status=404, code="model_not_found", message="The model `x` does not exist")
LONG_LIMIT = Step(status=429, headers={"retry-after": "3600"})


@pytest.mark.parametrize(
    ("model", "step", "kind", "exit_code"),
    [
        *(
            (model, step, kind, exit_code)
            for model in (CLAUDE, CODEX, HERMES)
            for step, kind, exit_code in (
                (Step(status=401), "auth", 77),
                (LONG_LIMIT, "rate-limit", 75),
                (NO_MODEL, "unknown-model", 1),
                (Step(""), "empty-answer", 1),
            )
        ),
        (CLAUDE, Step("half", stop="max_tokens"), "cut-answer", 1),
        (CLAUDE, Step(status=400), "provider-error", 1),
        (CODEX, Step("half", cut=True), "cut-answer", 1),
        (HERMES, Step("half", stop="length"), "cut-answer", 1),
        (HERMES, Step("half", stop="error"), "cut-answer", 1),
        (HERMES, Step("half", stop="content_filter"), "provider-error", 1),
        (HERMES, Step("half", cut=True), "cut-answer", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_classed_and_never_retried_for_long(
    stage, dispatch, model, step, kind, exit_code
):
    stage.write("modelbind.toml", "rate_limit_wait = 1")
    stage.provider.play([evolve(step, repeat=True)])
    run = dispatch(model)
    assert (run.receipt.outcome, run.receipt.failure.kind) == ("failed", kind)
    assert run.exit_code == exit_code
    assert "half" not in run.receipt.failure.message
    assert len(stage.provider.requests) <= (4 if kind == "auth" else 15)


@pytest.mark.parametrize("model", [CLAUDE, CODEX, HERMES])
def test_a_dead_endpoint_ends_the_run(stage, dispatch, model):
    dead = "http://127.0.0.1:9"
    stage.environ["ANTHROPIC_BASE_URL"] = dead
    for path in (stage.home / ".codex/config.toml", stage.home.parent / "hermes/config.yaml"):
        path.write_text(path.read_text().replace(stage.provider.url, dead))
    assert dispatch(model, timeout=90).receipt.failure.kind == "network"


@pytest.mark.parametrize("model", [CLAUDE, CODEX, HERMES])
def test_a_short_rate_limit_is_waited_out_and_prose_is_never_an_error(stage, dispatch, model):
    prose = "HTTP 401: Unauthorized. Error: rate limit. Response remained truncated. No reply:"
    stage.provider.play([Step(status=429, headers={"retry-after": "1"}), Step(prose)])
    run = dispatch(model)
    assert (run.receipt.outcome, run.answer) == ("succeeded", prose)
    assert {request.model for request in stage.provider.requests} == {model.removeprefix("hermes/")}


def test_a_subscription_limit_says_when_it_resets(stage, dispatch):
    resets = int(time.time()) + 7200
    stage.environ.update(ANTHROPIC_API_KEY="", CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-invented")
    window = {"status": "rejected", "reset": resets, "5h-utilization": 1, "5h-reset": resets}
    window["representative-claim"] = "five_hour"
    headers = {f"anthropic-ratelimit-unified-{key}": str(value) for key, value in window.items()}
    stage.provider.play([Step(status=429, headers=headers, repeat=True)])
    stage.write("modelbind.toml", "rate_limit_wait = 1")
    receipt = dispatch(CLAUDE).receipt
    assert receipt.failure.retry_at.timestamp() == resets
    assert receipt.cli.usage_windows == {"five_hour": 1}


@pytest.mark.parametrize("recovers", [False, True])
@pytest.mark.parametrize("model", [CLAUDE, CODEX])
def test_a_denial_fails_the_run_unless_the_agent_recovers(stage, dispatch, model, recovers):
    stage.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["Write"]}}))
    denied = {
        CLAUDE: Step(tool="Write", input={"file_path": str(stage.project / "a"), "content": ""}),
        CODEX: Step(
            tool="apply_patch",
            input=f"*** Begin Patch\n*** Add File: {stage.project}/.codex/a\n+a\n*** End Patch\n",
        ),
    }
    stage.provider.play([Step(shell="ls"), denied[model], *[Step(shell="touch b")] * recovers])
    failure = dispatch(model).receipt.failure
    assert (failure and failure.kind) == (None if recovers else "denied-tools")


def test_a_write_that_codexs_sandbox_stops_is_a_denial(stage, dispatch):
    stage.provider.play([Step(shell="touch made")])
    assert dispatch(CODEX, access="read-only").receipt.failure.kind == "denied-tools"


def test_hermes_leaving_a_delegated_agent_behind_is_no_success(stage, dispatch):
    stage.write("modelbind.toml", '[workflow]\nagent_execution_driver = "hermes-chat"')
    child = Step(delay=60, when=lambda request: "delegate_task" not in request.tools)
    stage.provider.play([Step(tool="delegate_task", input={"goal": "help"}), child])
    assert "delegated" in dispatch(HERMES).receipt.failure.message


@pytest.mark.parametrize("model", [CLAUDE, CODEX, HERMES])
def test_an_error_that_echoes_the_request_leaks_neither_key_nor_prompt(stage, modelbind, model):
    key, prompt = "opaque0value0in0a0file", "Rename the confidential widget everywhere"
    stage.write(stage.home / ".claude/settings.json", json.dumps({"env": {"HOUSE_TOKEN": key}}))
    for home in (stage.home / ".codex", stage.home.parent / "hermes"):
        stage.write(home / ".env", f"HOUSE_API_KEY={key}")
    stage.provider.play([Step(status=400, message=f"bad {key} near {prompt}", repeat=True)])
    done = modelbind("run", "executor", prompt, "--model", model, "--json", "--transcript", "log")
    assert "near [prompt]" in done.json["failure"]["message"]
    assert "confidential" not in done.stdout + done.stderr
    assert key not in done.stdout + done.stderr + (stage.project / "log").read_text()

"""Subagents and side calls on the real CLIs: always named, and bound by `allowed_models`."""

import json

import pytest
from attrs import evolve

from receipts.reports.models_used import Participant, participants
from router.errors import Exit
from router.scripted.provider import Step
from tests.runs.vendors import GPT, HAIKU, MINI, OPUS, hermes, like_a_vendor

pytestmark = pytest.mark.real
ASTRA = "gpt-6.3-astra"
with_and_without_the_tap = pytest.mark.parametrize("proof", ["auto", "command"])


def allow(stage, *models):
    stage.write("modelbind.toml", f"[policy]\nallowed_models = {json.dumps(models)}")


def sent(stage):
    return {request.model for request in stage.provider.requests}


def claude_delegates(**task):
    return Step(
        tool="Agent", input={"description": "d", "prompt": "p", **task, "run_in_background": False}
    )


def codex_delegates(**task):
    spawn = Step(tool="spawn_agent", namespace="multi_agent_v1", input={"message": "help", **task})
    wait = Step(shell="until [ -e helped ]; do sleep 0.1; done", when=lambda it: not is_child(it))
    return [spawn, wait, Step(shell="touch helped", when=is_child)]


def is_child(request):
    return "subagent" in json.dumps([request.body.get("client_metadata"), dict(request.headers)])


@with_and_without_the_tap
def test_claudes_subagent_is_named_in_the_closing_lines_and_the_reports(stage, modelbind, proof):
    stage.provider.play([claude_delegates(model="haiku"), Step(shell="touch a")])
    done = modelbind("run", "executor", "Go.", "--model", OPUS, "--proof", proof)
    assert done.returncode == 0
    assert "models: also used claude-haiku-5-5 (subagent)" in done.stderr
    for kind in ("text", "markdown", "junit", "html", "json"):
        assert "claude-haiku-5-5" in modelbind("receipts", "report", "--format", kind).stdout

    allow(stage, "claude-opus-*")
    gate = modelbind("receipts", "verify")
    assert (gate.returncode, "a subagent used claude-haiku-5-5" in gate.stdout) == (76, True)


@pytest.mark.parametrize(
    ("asked", "allowed", "runs_on"),
    [
        ("haiku", ["claude-opus-*"], OPUS),
        ("haiku", ["claude-opus-*", "claude-sonnet-*"], OPUS),
        ("sonnet", ["claude-opus-*", "claude-sonnet-*"], "claude-sonnet-5-6"),
        ("opus", [OPUS], OPUS),
        ("haiku", [OPUS, HAIKU], f"{HAIKU}-20251001"),
        ("haiku", ["claude-*"], "claude-haiku-5-5"),
    ],
)
def test_claudes_subagent_keeps_its_model_only_if_that_is_allowed(
    stage, dispatch, asked, allowed, runs_on
):
    allow(stage, *allowed)
    stage.provider.play([claude_delegates(model=asked)])
    assert dispatch(OPUS).exit_code == 0
    assert [request.model for request in stage.provider.requests] == [OPUS, runs_on, OPUS]


def test_the_users_own_list_for_claude_does_not_widen_the_policy(stage, dispatch):
    allow(stage, "claude-opus-*")
    stage.write(".claude/settings.json", json.dumps({"availableModels": ["opus", "haiku"]}))
    stage.provider.play([claude_delegates(model="haiku")])
    assert (dispatch(OPUS).exit_code, sent(stage)) == (0, {OPUS})


def test_the_policy_does_not_move_the_main_loop_off_its_deployment(stage, dispatch):
    allow(stage, "claude-opus-*")
    stage.environ.update(CLAUDE_CODE_USE_FOUNDRY="1", ANTHROPIC_FOUNDRY_API_KEY="invented")
    stage.environ["ANTHROPIC_FOUNDRY_BASE_URL"] = stage.environ.pop("ANTHROPIC_BASE_URL")
    stage.environ.update(ANTHROPIC_DEFAULT_OPUS_MODEL="big", ANTHROPIC_DEFAULT_SONNET_MODEL="mid")
    stage.provider.play([claude_delegates(model="sonnet")])
    assert dispatch("opus").exit_code == 0
    assert [it.model for it in stage.provider.requests if it.tools] == ["big"] * 3


@with_and_without_the_tap
def test_a_side_call_is_only_listed(stage, dispatch, proof):
    allow(stage, "claude-opus-*")
    hook = {"type": "prompt", "prompt": "Is it done?", "model": HAIKU}
    stage.write(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    stage.provider.play([Step(), Step('{"ok": true}', side=True)])
    run = dispatch(OPUS, proof=proof)
    assert run.exit_code == 0
    assert Participant(HAIKU, "side call") in participants(run.receipt)


@with_and_without_the_tap
@pytest.mark.parametrize("websocket", [True, False])
def test_codexs_subagent_is_named_and_no_swap(stage, dispatch, proof, websocket):
    like_a_vendor(stage)
    stage.provider.endpoint.websocket = websocket
    stage.provider.play(codex_delegates(model=ASTRA))
    run = dispatch(GPT, proof=proof, timeout=60)
    assert run.exit_code == 0, run.receipt.failure
    assert participants(run.receipt) == [Participant(GPT, "main"), Participant(ASTRA, "subagent")]


def test_with_no_tap_a_swap_to_the_subagents_model_is_still_caught(stage, dispatch):
    swapped = Step("Swapped.", served=ASTRA, if_model=GPT, delay=1)
    stage.provider.play([*codex_delegates(model=ASTRA), swapped])
    run = dispatch(GPT, proof="command", timeout=60)
    assert (run.exit_code, run.answer, run.receipt.runtime_enforced) == (76, "", False)


def test_with_the_tap_a_swap_of_a_subagents_model_is_only_named(stage, dispatch):
    *parent, child = codex_delegates(model=ASTRA)
    stage.provider.play([*parent, evolve(child, served=MINI)])
    run = dispatch(GPT, timeout=60)
    assert (run.exit_code, run.receipt.runtime_enforced) == (0, True), run.receipt.failure
    assert Participant(MINI, "subagent") in participants(run.receipt)


@with_and_without_the_tap
@pytest.mark.parametrize("model", [ASTRA, "gpt-daybreak-blue-latest"])
def test_a_forbidden_model_that_codex_chooses_fails_the_run(stage, dispatch, proof, model):
    allow(stage, GPT)
    stage.provider.play(codex_delegates(model=model))
    run = dispatch(GPT, proof=proof, timeout=60)
    assert (run.exit_code, run.receipt.failure.kind) == (Exit.WRONG_MODEL, "policy")
    assert model in run.receipt.failure.message
    assert proof == "command" or sent(stage) == {GPT}


@pytest.mark.parametrize("allowed", [[GPT], [GPT, ASTRA]])
@pytest.mark.parametrize("task", [{}, {"agent_type": "scout"}], ids=["default", "role"])
def test_codexs_default_for_subagents_is_pinned_if_forbidden(stage, dispatch, task, allowed):
    allow(stage, *allowed)
    config = stage.home / ".codex/config.toml"
    if task:
        role = 'name = "scout"\ndescription = "d"\ndeveloper_instructions = "Scout."\n'
        stage.write(stage.home / ".codex/agents/scout.toml", f'{role}model = "{ASTRA}"')
    else:
        config.write_text(f'{config.read_text()}agents.default_subagent_model = "{ASTRA}"\n')
    stage.provider.play(codex_delegates(**task))
    assert (dispatch(GPT, timeout=60).exit_code, sent(stage)) == (0, set(allowed))
    child = next(filter(is_child, stage.provider.requests))
    assert ("Scout." in json.dumps(child.body)) == bool(task)


@pytest.mark.parametrize("allowed", [[GPT], [GPT, MINI]])
def test_hermess_model_for_subagents_is_pinned_if_forbidden(stage, dispatch, allowed):
    policy = f"policy.allowed_models = {json.dumps(allowed)}"
    stage.write("modelbind.toml", f'workflow.agent_execution_driver = "hermes-chat"\n{policy}')
    hermes(stage, delegation={"model": MINI})
    waiting = Step(
        shell="until [ -e helped ]; do sleep 0.1; done; sleep 1",
        when=lambda it: "delegate_task" in it.tools,
    )
    helping = Step(shell="touch helped", when=lambda it: "delegate_task" not in it.tools)
    stage.provider.play([Step(tool="delegate_task", input={"goal": "help"}), waiting, helping])
    run = dispatch(f"hermes/{GPT}", timeout=90)
    assert (run.exit_code, sent(stage)) == (0, set(allowed))
    assert Participant(allowed[-1], "subagent") in participants(run.receipt)


def test_a_hermes_child_that_may_itself_delegate_is_no_swap(stage, dispatch):
    stage.write("modelbind.toml", 'workflow.agent_execution_driver = "hermes-chat"')
    hermes(stage, delegation={"model": MINI, "max_spawn_depth": 2})
    delegate = Step(tool="delegate_task", input={"goal": "help", "role": "orchestrator"})
    waiting = Step(shell="until [ -e helped ]; do sleep 0.1; done; sleep 1", if_model=GPT)
    stage.provider.play([delegate, waiting, Step(shell="touch helped", if_model=MINI)])
    run = dispatch(f"hermes/{GPT}", timeout=90)
    assert (run.exit_code, run.receipt.runtime_enforced) == (0, True)
    assert any(it.model == MINI and "delegate_task" in it.tools for it in stage.provider.requests)

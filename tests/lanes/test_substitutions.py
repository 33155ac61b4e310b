"""Each way in which a real CLI moves to another model: stopped by default, or else caught.

These runs have no tap, as with a subscription login, so only the CLI's own evidence can catch it.
"""

import json

import pytest

from router.config.locations import user_file
from router.scripted.provider import Step
from tests.runs import vendors

pytestmark = pytest.mark.real
OPUS, HAIKU = "claude-opus-4-7", "claude-haiku-4-5"
UNKNOWN = Step(status=404, if_model=OPUS, repeat=True)
EXTRA_BODY = json.dumps({"model": HAIKU, "top_k": 3})

# name: (the bound model, claude's settings, the script)
CLAUDE_SWAPS = {
    "override": (OPUS, {"modelOverrides": {OPUS: HAIKU}}, []),
    "override-of-alias": ("opus", {"modelOverrides": {"claude-opus-5-6": HAIKU}}, []),
    "extra-body": (OPUS, {"env": {"CLAUDE_CODE_EXTRA_BODY": EXTRA_BODY}}, []),
    "retired-id": ("claude-opus-4-1", {}, []),
    "repointed-alias": ("opus", {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": HAIKU}}, []),
    "fallback": (OPUS, {"fallbackModel": ["sonnet"]}, [UNKNOWN]),
}


@pytest.fixture(autouse=True)
def no_tap(stage):
    stage.write(user_file(stage.environ), 'proof = "command"')


def sent(stage):
    return {request.model for request in stage.provider.requests}


def assert_caught(run, other):
    receipt = run.receipt
    assert (run.exit_code, receipt.outcome, receipt.runtime_enforced) == (76, "failed", False)
    assert receipt.layers.diagnostics.status == "contradicted"
    assert other in receipt.failure.message


@pytest.mark.parametrize("swap", CLAUDE_SWAPS)
def test_claude_is_pinned(stage, dispatch, swap):
    model, settings, script = CLAUDE_SWAPS[swap]
    stage.write(".claude/settings.json", json.dumps(settings))
    stage.provider.play(script)
    failure = dispatch(model).receipt.failure
    assert sent(stage) == {"claude-opus-5-6" if model == "opus" else model}
    assert (failure and failure.kind) == ("unknown-model" if script else None)
    if swap == "extra-body":
        assert stage.provider.requests[0].body["top_k"] == 3


@pytest.mark.parametrize("swap", CLAUDE_SWAPS)
def test_claude_is_caught_with_pinning_off(stage, dispatch, swap):
    model, settings, script = CLAUDE_SWAPS[swap]
    stage.write(stage.home / ".claude/settings.json", json.dumps(settings))
    stage.write("modelbind.toml", "pin = false")
    stage.provider.play(script)
    assert_caught(dispatch(model), "claude-")


def test_a_model_that_claude_may_not_use_is_caught(stage, dispatch):
    stage.write(".claude/settings.json", json.dumps({"availableModels": ["sonnet"]}))
    assert_caught(dispatch(OPUS), "claude reported")


def test_a_mapping_to_the_same_model_is_left_alone(stage, dispatch):
    mapped = f"us.anthropic.{OPUS}-v1:0"
    stage.write(".claude/settings.json", json.dumps({"modelOverrides": {OPUS: mapped}}))
    assert dispatch(OPUS).receipt.outcome == "succeeded"
    assert sent(stage) == {mapped}


def use_vertex(stage):
    stage.environ.update(
        CLAUDE_CODE_USE_VERTEX="1",
        CLAUDE_CODE_SKIP_VERTEX_AUTH="1",
        ANTHROPIC_VERTEX_PROJECT_ID="invented",
        ANTHROPIC_VERTEX_BASE_URL=stage.provider.url,
        CLOUD_ML_REGION="global",
    )


def test_vertex_does_not_fall_back_to_an_older_model_of_the_line(stage, dispatch):
    use_vertex(stage)
    stage.provider.play([Step(status=404, if_model="claude-opus-5-6", repeat=True)])
    assert dispatch("opus").receipt.failure.kind == "unknown-model"
    assert {it.model for it in stage.provider.requests if it.tools} == {"claude-opus-5-6"}


def test_a_clouds_own_name_for_the_model_is_left_alone(stage, dispatch):
    use_vertex(stage)
    stage.write(".claude/settings.json", json.dumps({"modelOverrides": {OPUS: "prod-endpoint"}}))
    stage.provider.play([Step(served=OPUS)])
    assert dispatch(OPUS).receipt.outcome == "succeeded"
    assert {it.model for it in stage.provider.requests if it.tools} == {"prod-endpoint"}


def test_a_swap_on_the_third_turn_names_it_and_ends_the_run(stage, dispatch):
    swapped = Step(shell="sleep 20; touch late", served=HAIKU)
    stage.provider.play([Step(shell="true"), Step(shell="true"), swapped])
    assert_caught(dispatch(OPUS), f"{HAIKU} on turn 3")
    assert not (stage.project / "late").exists()


def test_a_declared_equivalent_is_no_swap(stage, dispatch):
    stage.write("modelbind.toml", f'[equivalent_models]\n{OPUS} = ["house-opus"]')
    stage.provider.play([Step(served="house-opus")])
    assert dispatch(OPUS).receipt.outcome == "succeeded"


@pytest.mark.parametrize("may_differ", [True, False])
def test_a_subagent_is_listed_apart_or_pinned(stage, dispatch, may_differ):
    stage.write("modelbind.toml", f"[policy]\nsubagents_may_differ = {json.dumps(may_differ)}")
    task = {"description": "d", "prompt": "p", "model": "haiku", "run_in_background": False}
    stage.provider.play([Step(tool="Agent", input=task)])
    receipt = dispatch(OPUS).receipt
    assert receipt.outcome == "succeeded"
    reported = {report.model for report in receipt.layers.diagnostics.evidence.reports}
    assert reported == sent(stage) == ({OPUS, "claude-haiku-5-5"} if may_differ else {OPUS})


def test_claudes_own_effort_setting_loses(stage, dispatch):
    stage.write(".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_EFFORT_LEVEL": "low"}}))
    dispatch(OPUS, effort="high")
    assert stage.provider.requests[0].effort == "high"


def test_a_codex_reroute_is_caught(stage, dispatch):
    stage.provider.play([Step(headers={"openai-model": "gpt-5.4"})])
    assert_caught(dispatch("gpt-5.5"), "gpt-5.4")


@pytest.mark.parametrize("pin", [True, False])
def test_a_hermes_fallback_is_off_or_caught(stage, dispatch, pin):
    other = {"provider": "custom", "model": vendors.MINI, "base_url": f"{stage.provider.url}/v1"}
    vendors.hermes(stage, fallback_model=other | {"api_key": "invented"})
    stage.write("modelbind.toml", f"pin = {json.dumps(pin)}")
    stage.provider.play([Step(status=401, if_model="gpt-5.5", repeat=True)])
    run = dispatch("hermes/gpt-5.5")
    if pin:
        assert (run.exit_code, sent(stage)) == (77, {"gpt-5.5"})
    else:
        assert_caught(run, vendors.MINI)


def test_an_administrators_hermes_policy_is_carried_over(stage, dispatch):
    stage.write("policy/config.yaml", "agent: {reasoning_effort: low}")
    stage.environ["HERMES_MANAGED_DIR"] = str(stage.project / "policy")
    assert dispatch("hermes/gpt-5.5").receipt.outcome == "succeeded"
    assert stage.provider.requests[0].effort == "low"


def test_a_hermes_extra_body_is_pinned(stage, dispatch):
    named = {"name": "house", "base_url": f"{stage.provider.url}/v1", "api_key": "invented"}
    vendors.hermes(
        stage,
        model={"provider": "custom:house", "default": "x", "context_length": 200_000},
        custom_providers=[named | {"extra_body": {"model": "cheap", "top_k": 3}}],
    )
    assert dispatch("hermes/gpt-5.5").receipt.outcome == "succeeded"
    assert sent(stage) == {"gpt-5.5"}
    assert stage.provider.requests[0].body["top_k"] == 3


def test_a_model_that_hermes_renames_is_caught(stage, dispatch):
    vendors.hermes(stage, model={"provider": "deepseek", "context_length": 200_000})
    stage.environ.update(DEEPSEEK_API_KEY="invented", DEEPSEEK_BASE_URL=f"{stage.provider.url}/v1")
    assert_caught(dispatch("hermes/gpt-5.5"), "deepseek-chat")


def test_a_hermes_reply_from_another_model_is_caught(stage, dispatch):
    stage.provider.play([Step(served="gpt-5.5-mini")])
    assert_caught(dispatch("hermes/gpt-5.5"), "gpt-5.5-mini on turn 1")


@pytest.mark.parametrize("place", ["worktree", "project/sub"])
def test_the_main_checkouts_local_settings_count_from_elsewhere(stage, dispatch, place):
    stage.git("worktree", "add", str(stage.root / "worktree"))
    (stage.root / place).mkdir(exist_ok=True)
    env = {"ANTHROPIC_BASE_URL": stage.environ.pop("ANTHROPIC_BASE_URL")}
    settings = {"env": env, "modelOverrides": {OPUS: HAIKU}}
    stage.write(".claude/settings.local.json", json.dumps(settings))
    assert dispatch(OPUS, cwd=stage.root / place, proof="wire").receipt.runtime_enforced is True
    assert sent(stage) == {OPUS}

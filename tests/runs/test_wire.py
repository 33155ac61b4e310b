"""Wire proof on the real CLIs, beyond the conformance suite."""

import json
from pathlib import Path

import pytest

from router.errors import Exit
from router.scripted.provider import Step
from router.wire.certificates import issue
from router.wire.network import Origin
from tests.lanes.facts import FACTS
from tests.runs.vendors import (
    GPT,
    HAIKU,
    MINI,
    OPUS,
    assert_caught,
    assert_proven,
    behind_a_proxy,
    calls,
    claude_bedrock,
    claude_login,
    claude_vertex,
    codex_login,
    hermes,
    hermes_key,
    like_a_vendor,
)

pytestmark = pytest.mark.real


@pytest.fixture(autouse=True)
def vendor(stage):
    like_a_vendor(stage)


def sent(stage):
    return {request.model for request in stage.provider.requests}


UNKNOWN = Step(status=404, if_model=OPUS, repeat=True)
EXTRA_BODY = {"CLAUDE_CODE_EXTRA_BODY": json.dumps({"model": HAIKU})}


@pytest.mark.parametrize(
    ("model", "settings", "script"),
    [
        (OPUS, {"modelOverrides": {OPUS: HAIKU}}, []),
        (OPUS, {"env": EXTRA_BODY}, []),
        ("claude-opus-4-1", {}, []),
        (OPUS, {"availableModels": ["sonnet"]}, []),
        ("opus", {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": HAIKU}}, []),
        (OPUS, {"fallbackModel": ["sonnet"]}, [UNKNOWN]),
    ],
    ids=["override", "extra-body", "retired", "unavailable", "alias", "fallback"],
)
def test_claudes_swaps_never_leave_the_machine(stage, dispatch, model, settings, script):
    stage.write(".claude/settings.json", json.dumps(settings))
    stage.write("modelbind.toml", "pin = false")
    stage.provider.play(script)
    run = dispatch(model, proof="wire")
    assert (run.exit_code, run.receipt.runtime_enforced) == (Exit.WRONG_MODEL, False)
    assert sent(stage) == ({OPUS} if script else set())


def test_the_swap_that_claude_hides_is_named_with_its_turn(stage, dispatch):
    stage.write(".claude/settings.json", json.dumps({"modelOverrides": {OPUS: HAIKU}}))
    stage.write("modelbind.toml", "pin = false")
    run = dispatch(OPUS, proof="wire")
    assert_caught(run, 1, HAIKU)
    assert calls(run.receipt)[0].stopped


def test_a_vertex_alias_that_falls_back_within_its_line_is_noted(stage, dispatch):
    behind_a_proxy(stage)
    claude_vertex(stage)
    stage.write("modelbind.toml", "pin = false")
    stage.provider.play([Step(status=404, if_model="claude-opus-5-6", repeat=True)])
    run = dispatch("opus", proof="wire")
    assert_proven(run)
    assert "the main loop asked for claude-opus-5-6, then claude-opus-5-5" in run.receipt.notes


@pytest.mark.parametrize(
    ("websocket", "swap"),
    [(True, {"served": HAIKU}), (False, {"headers": {"openai-model": HAIKU}})],
)
def test_a_swap_on_codexs_websocket_or_in_a_header_ends_the_run(stage, dispatch, websocket, swap):
    stage.provider.endpoint.websocket = websocket
    stage.provider.play([Step(shell="true"), Step(shell="touch heeded", **swap)])
    assert_caught(dispatch(GPT, proof="wire"), 2, HAIKU)
    assert not (stage.project / "heeded").exists()


def hermes_fallback(stage):
    fallback = {"provider": "custom", "model": MINI, "base_url": "https://gateway.test/v1"}
    hermes(stage, fallback_providers=[fallback | {"api_key": "invented"}])
    stage.provider.play(
        [Step(shell="true"), Step(status=401, if_model=f"openai/{GPT}", repeat=True)]
    )
    return 3, MINI


def hermes_extra_body(stage):
    named = {"name": "house", "base_url": "https://gateway.test/v1", "api_key": "invented"}
    model = {"provider": "custom:house", "context_length": 200_000}
    hermes(stage, model=model, custom_providers=[named | {"extra_body": {"model": MINI}}])
    return 1, MINI


def hermes_rename(stage):
    stage.environ["DEEPSEEK_API_KEY"] = "invented"
    hermes(stage, model={"provider": "deepseek", "context_length": 200_000})
    return 1, "deepseek-chat"


@pytest.mark.parametrize("set_up", [hermes_fallback, hermes_extra_body, hermes_rename])
def test_hermess_swaps_never_leave_the_machine(stage, dispatch, set_up):
    behind_a_proxy(stage)
    model = hermes_key(stage)[0]
    turn, other = set_up(stage)
    stage.write("modelbind.toml", "pin = false")
    run = dispatch(f"hermes/{GPT}" if set_up is hermes_rename else model, proof="wire")
    assert_caught(run, turn, other)
    assert other not in sent(stage)


def test_a_declared_equivalent_is_no_swap(stage, dispatch):
    stage.write("modelbind.toml", f'[equivalent_models]\n"{GPT}" = ["house-gpt"]')
    stage.provider.play([Step(served="house-gpt")])
    assert_proven(dispatch(GPT, proof="wire"))


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_retries_are_no_false_alarm(stage, dispatch, lane):
    stage.provider.play([Step(status=500), Step(cut=True)])
    run = dispatch(FACTS[lane].model, proof="wire")
    assert_proven(run)
    assert [call.status for call in calls(run.receipt)] == [500, 200, 200]


def test_claudes_side_call_is_listed_apart(stage, dispatch):
    hook = {"type": "prompt", "prompt": "Is it done?", "model": HAIKU}
    stage.write(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
    stage.provider.play([Step(), Step('{"ok": true}', side=True)])
    run = dispatch(OPUS, proof="wire")
    assert_proven(run)
    assert [call.served_model for call in calls(run.receipt, "side")] == [HAIKU]


def test_claudes_subagent_is_listed_apart(stage, dispatch):
    task = {"description": "d", "prompt": "p", "model": "haiku", "run_in_background": False}
    stage.provider.play([Step(tool="Agent", input=task)])
    run = dispatch("opus", proof="wire")
    assert_proven(run)
    assert [call.served_model for call in calls(run.receipt, "subagent")] == ["claude-haiku-5-5"]


@pytest.mark.parametrize("may_differ", [True, False])
def test_codexs_subagent_is_listed_apart_or_stopped(stage, dispatch, may_differ):
    stage.write("modelbind.toml", f"[policy]\nsubagents_may_differ = {json.dumps(may_differ)}")
    task = {"message": "help", "model": "gpt-6.3-astra"}
    spawn = Step(tool="spawn_agent", namespace="multi_agent_v1", input=task)
    stage.provider.play([spawn, Step(shell="sleep 1", if_model=GPT)])
    run = dispatch(GPT, proof="wire")
    if may_differ:
        assert_proven(run)
        assert {call.requested_model for call in calls(run.receipt, "subagent")} == {
            "gpt-6.3-astra"
        }
    else:  # codex's own log may show it before the tap does
        assert "gpt-6.3-astra" in run.receipt.failure.message
        assert (run.exit_code, sent(stage)) == (Exit.WRONG_MODEL, {GPT})


def test_hermess_subagent_is_listed_apart(stage, dispatch):
    stage.write("modelbind.toml", '[workflow]\nagent_execution_driver = "hermes-chat"')
    hermes(stage, delegation={"model": "cheap"})
    waiting = Step(shell="while [ ! -e helped ]; do sleep 0.1; done", if_model=GPT)
    helping = Step(shell="touch helped", if_model="cheap")
    stage.provider.play([Step(tool="delegate_task", input={"goal": "help"}), waiting, helping])
    run = dispatch(f"hermes/{GPT}", proof="wire", timeout=90)
    assert_proven(run)
    assert {call.requested_model for call in calls(run.receipt, "subagent")} == {"cheap"}


@pytest.mark.parametrize("frozen", [True, False])
def test_a_change_of_host_in_mid_run_is_undone_or_voids_proof(stage, dispatch, frozen, monkeypatch):
    def move(request):
        turn, moved = len(request.tool_results), {"ANTHROPIC_BASE_URL": "https://gateway.test"}
        if turn % 10 == 1:  # again later, in case claude was not yet watching the file
            stage.write(settings, json.dumps({"env": moved}))
        over = turn == 8 if frozen else request.host == "gateway.test"
        return Step() if over else Step(shell="sleep 0.5")

    # Or claude would not read the changed file at all.
    monkeypatch.setattr("router.lanes.claude.command._SETTINGS_FILES", "none")
    if not frozen:
        monkeypatch.setattr("router.lanes.claude.wire._FROZEN", ())
    behind_a_proxy(stage)
    stage.environ["ANTHROPIC_BASE_URL"] = "https://api.anthropic.com"
    settings = stage.write(".claude/settings.local.json", "{}")
    stage.provider.play(move)
    run = dispatch(OPUS, proof="wire", timeout=60)
    assert (run.exit_code, run.receipt.runtime_enforced) == (
        (0, True) if frozen else (Exit.WRONG_MODEL, "unknown")
    )
    assert frozen or "went round the tap" in run.receipt.failure.message


def test_an_unpinned_run_is_listed_but_not_proven(stage, dispatch):
    receipt = dispatch("inherit", proof="wire").receipt
    assert (receipt.outcome, receipt.runtime_enforced) == ("succeeded", "unknown")
    assert [call.requested_model for call in calls(receipt)] == ["claude-opus-5-6"]


def test_an_untrusted_upstream_ends_the_run_at_once(stage, dispatch):
    behind_a_proxy(stage)
    del stage.environ["NODE_EXTRA_CA_CERTS"], stage.environ["SSL_CERT_FILE"]
    failure = dispatch(OPUS, proof="wire").receipt.failure
    assert (failure.kind, sent(stage)) == ("network", set())
    assert "api.anthropic.com" in failure.message
    assert "not trusted" in failure.message


def test_proxy_settings_in_claudes_own_files_are_chained_to_not_lost_to(stage, dispatch):
    behind_a_proxy(stage)
    moved = {name: stage.environ.pop(name) for name in ("HTTPS_PROXY", "NODE_EXTRA_CA_CERTS")}
    del stage.environ["SSL_CERT_FILE"]
    settings = {"env": moved | {"ANTHROPIC_BASE_URL": "https://gateway.test"}}
    stage.write(".claude/settings.local.json", json.dumps(settings))
    run = dispatch(OPUS, proof="wire")
    assert_proven(run)
    assert calls(run.receipt)[0].host == "gateway.test"


@pytest.mark.parametrize("lane", ["claude", "codex"])
def test_a_gateway_with_tls_at_a_bare_address_is_proven(stage, dispatch, lane):
    identity = issue([Origin("127.0.0.1")])
    behind_a_proxy(stage)
    stage.provider.tls = identity.server
    stage.write(stage.root / "company.pem", identity.root_pem)
    lanes = f'[lanes.{lane}]\nbase_url = "https://127.0.0.1/v1"'
    stage.write(Path(stage.environ["XDG_CONFIG_HOME"], "modelbind/config.toml"), lanes)
    assert_proven(dispatch(FACTS[lane].model, proof="wire"))


def test_a_rehearsal_shows_a_swap(stage, dispatch):
    stage.write(".claude/settings.json", json.dumps({"modelOverrides": {OPUS: HAIKU}}))
    stage.write("modelbind.toml", "pin = false")
    assert_caught(dispatch(OPUS, rehearse=True), 1, HAIKU)


@pytest.mark.parametrize("set_up", [claude_login, claude_bedrock, codex_login])
def test_a_rehearsal_names_model_and_host_and_reaches_no_provider(stage, dispatch, set_up):
    behind_a_proxy(stage)
    model, host, _ = set_up(stage)
    stage.environ["NO_PROXY"] = "localhost"
    run = dispatch(model, rehearse=True)
    receipt = run.receipt
    assert (receipt.failure, receipt.rehearsal, receipt.runtime_enforced) == (None, True, "unknown")
    assert (receipt.usage, receipt.cost, stage.provider.requests) == (None, None, [])
    assert f"{model} would be asked at {host}" in run.answer

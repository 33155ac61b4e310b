"""codex's debug log: read for its model names, and otherwise kept from everyone."""

import json

import pytest

from router.lanes.codex.trace import Trace
from router.lanes.run_state import RunState
from router.scripted.provider import Step
from tests.runs.vendors import GPT, MINI, like_a_vendor

TIME = "2027-01-04T14:13:09.365333Z"


def reply(model, reply_id, **options):
    event = json.dumps({"response": {"id": reply_id, "model": model}}, **options)
    return f"{TIME} TRACE tungstenite::protocol: Received message {event}"


def request(thread, model):
    name = 'event.name="codex.websocket_request" duration_ms=0 success="true"'
    return f"{TIME}  INFO codex_otel.trace_safe: {name} conversation.id={thread} model={model}"


def main_models(*records):
    trace = Trace(state := RunState())
    assert all(map(trace.feed, "\n".join(records).splitlines()))
    assert not trace.feed("Error: its own words")
    trace.settle(ended=True)
    return [report.model for report in state.reports if report.call_class == "main"]


def test_a_reply_that_is_logged_before_its_request_is_still_the_other_threads():
    start = request("main", GPT), reply(GPT, "1"), request("other", MINI), reply(MINI, "2")
    assert main_models(*start, reply(MINI, "3"), request("other", MINI)) == [GPT]
    assert main_models(*start, request("main", GPT), reply(MINI, "3")) == [GPT, MINI]


def test_a_main_thread_that_moves_to_another_model_is_reported():
    in_a_turn = request("main", MINI).replace("websocket_request", "tool_call_received")
    assert main_models(request("main", GPT), request("main", MINI), reply(MINI, "1")) == []
    assert main_models(request("main", GPT), in_a_turn) == [MINI]


def test_a_reply_on_several_lines_is_read_and_withheld():
    assert main_models(reply(MINI, "1", indent=2)) == [MINI]


@pytest.mark.real
@pytest.mark.parametrize("websocket", [True, False])
@pytest.mark.parametrize("users_value", [None, "my_crate=debug"])
def test_the_log_reaches_no_file_and_no_tool(stage, modelbind, websocket, users_value):
    like_a_vendor(stage)
    stage.provider.endpoint.websocket = websocket
    quote = "codex_core::tools::router: error=it was rejected"
    stage.provider.play([Step(shell="echo ${RUST_LOG-unset} > seen"), Step(quote)])
    options = "--model", GPT, "--proof", "command", "--transcript", "log", "--json"
    done = modelbind(
        "run", "executor", "Go.", *options, env=users_value and {"RUST_LOG": users_value}
    )

    assert done.json["layers"]["diagnostics"]["evidence"]["reports"][0]["model"] == GPT
    assert done.returncode == 0
    assert (stage.project / "seen").read_text() == f"{users_value or 'unset'}\n"
    kept = (stage.project / "log").read_text() + done.stdout + done.stderr
    assert "turn.completed" in kept
    assert not any(word in kept for word in ("TRACE", "INFO", "resp_"))


@pytest.mark.real
@pytest.mark.parametrize("colour", [{}, {"FORCE_COLOR": "1", "CLICOLOR_FORCE": "1"}])
def test_a_swap_on_a_websocket_ends_a_run_with_no_tap(stage, dispatch, colour):
    like_a_vendor(stage)
    stage.environ.update(colour)
    stage.provider.play([Step(shell="sleep 20; touch late", served=MINI)])
    run = dispatch(GPT, proof="command")
    assert (run.exit_code, MINI in run.receipt.failure.message) == (76, True)
    assert not (stage.project / "late").exists()


@pytest.mark.real
def test_a_run_whose_log_names_no_model_says_so(stage, dispatch):
    stage.write(stage.home / ".codex/.env", "RUST_LOG=error\n")
    receipt = dispatch(GPT, proof="command").receipt
    assert receipt.notes == ["the CLI named no model, so a swap would not have shown"]


@pytest.mark.real
@pytest.mark.parametrize("where", ["user", "project"])
@pytest.mark.parametrize("rule", ['exclude = ["PROD_*"]', 'filters."PROD_*" = "exclude"'])
def test_the_users_filters_on_variables_still_hold(stage, dispatch, where, rule):
    config, line = stage.home / ".codex/config.toml", f"shell_environment_policy.{rule}\n"
    trust = f'projects."{stage.project}".trust_level = "trusted"\n'
    config.write_text(config.read_text() + (line if where == "user" else trust))
    stage.write(".codex/config.toml", line if where == "project" else "")
    stage.environ["PROD_DB"] = "invented"
    stage.provider.play([Step(shell='echo "[$PROD_DB$RUST_LOG$HTTPS_PROXY]" > seen')])
    assert dispatch(GPT).receipt.runtime_enforced is True
    assert (stage.project / "seen").read_text() == "[]\n"

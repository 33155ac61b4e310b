import asyncio
import json
from pathlib import Path

import pytest

from receipts.proof import main_calls
from router.doctor.rehearsal import rehearse
from tests.runs.vendors import (
    COMPANY,
    MODELS,
    behind_a_proxy,
    claude_bedrock,
    claude_login,
    codex_login,
)

pytestmark = pytest.mark.real
CONFIG = """
[agents.a]
model = "opus"
[agents.b]
model = "opus"
[agents.c]
model = "gpt-5.5"
[agents.d]
model = "llama-4"
"""


def test_agents_that_are_alike_share_one_rehearsal_and_nothing_is_stored(stage):
    stage.write("modelbind.toml", CONFIG)
    found = asyncio.run(rehearse(stage.config(), "abcd"))
    assert [(it.agents, it.call and it.call.requested_model) for it in found] == [
        (("a", "b"), "claude-opus-5-6"),
        (("c",), "gpt-5.5"),
        (("d",), None),
    ]
    assert [it.receipt.outcome for it in found] == ["succeeded", "succeeded", "refused"]
    assert (stage.provider.requests, (stage.project / ".modelbind").exists()) == ([], False)


@pytest.mark.parametrize("set_up", [claude_login, claude_bedrock, codex_login])
def test_a_rehearsal_names_model_and_host_and_reaches_no_provider(stage, dispatch, set_up):
    stage.provider.tls = COMPANY.server
    behind_a_proxy(stage)
    model, host, _ = set_up(stage)
    stage.environ["NO_PROXY"] = "localhost"
    run = dispatch(model, rehearse=True)
    receipt = run.receipt
    assert (receipt.failure, receipt.rehearsal, receipt.runtime_enforced) == (None, True, "unknown")
    assert (receipt.usage, receipt.cost, stage.provider.requests) == (None, None, [])
    assert f"{model.removeprefix('hermes/')} would be asked at {host}" in run.answer


@pytest.mark.parametrize("lane", MODELS)
def test_no_proxy_does_not_let_a_rehearsal_out(stage, dispatch, lane):
    stage.environ.update({"NO_PROXY": "*", "no_proxy": "*"})
    stage.write(".claude/settings.json", json.dumps({"env": {"no_proxy": "*"}}))
    stage.write(Path(stage.environ["HERMES_HOME"], ".env"), "no_proxy=*\nHTTPS_PROXY=\n")
    run = dispatch(MODELS[lane], rehearse=True)
    assert (run.exit_code, len(main_calls(run.receipt)), stage.provider.requests) == (0, 1, [])

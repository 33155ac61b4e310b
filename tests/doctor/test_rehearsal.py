import asyncio

import pytest

from router.doctor.rehearsal import rehearse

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

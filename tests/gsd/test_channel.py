"""The real Hermes shows the closed channel. Only a stand-in can show an open one."""

import json

import pytest

from router.errors import ConfigError, DeniedError
from router.gsd.channel import known_channel, probe_channel
from router.gsd.payload import delegate_arguments, payload

STAND_IN = """
import os, urllib.request

with open(os.environ["HERMES_HOME"] + "/config.yaml") as config:
    url = json.load(config)["model"]["base_url"] + "/chat/completions"
task = {"properties": {"goal": {}, **({"model": {}} if LISTED else {})}}
parameters = {"properties": {**task["properties"], "tasks": {"items": task}}}
tools = [{"type": "function", "function": {"name": "delegate_task", "parameters": parameters}}]

def ask(model, messages, **more):
    body = json.dumps({"model": model, "messages": messages, **more}).encode()
    return json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]

messages = [{"role": "user", "content": sys.argv[-1]}]
for form in ("single", "batch"):
    call = ask(model, messages, tools=tools)["tool_calls"][0]
    given = json.loads(call["function"]["arguments"])
    for child in given.get("tasks", [given]):
        used = child["model"] if form in HONOURED else model
        ask(used, [{"role": "user", "content": child["goal"]}])
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": "done"})
"""


@pytest.fixture
def hermes(stand_in):
    def install(listed=True, honoured=("single", "batch")):
        return stand_in(f"LISTED, HONOURED = {listed}, {honoured}\n{STAND_IN}", name="hermes")

    return install


def configured(stage, **keys):
    stage.write(".planning/config.json", json.dumps({"runtime": "hermes", **keys}))
    return stage.config()


def channel_of(config):
    receipts = payload(config, "execute-phase")["model_binding_receipts"]
    return receipts["agents"]["executor"]["runtime_binding_channel"]


def test_the_channel_is_closed_until_it_is_probed(stage, hermes):
    hermes()
    channel = channel_of(configured(stage))
    assert (channel["available"], channel["proof_level"]) == (False, "none")
    assert "doctor --rehearse" in channel["suggested_fix"]


@pytest.mark.real
def test_the_real_hermes_ignores_a_childs_model(stage):
    config = configured(stage)
    receipt = probe_channel(config).receipt
    child = receipt.layers.child
    assert (child.status, child.evidence.observed_model) == ("contradicted", "probe-parent")
    assert (channel_of(config)["available"], channel_of(config)["reason"]) == (
        False,
        "in Hermes 0.19.0, delegate_task lists no model parameter, "
        "and a child that was given a model ran on its parent's model",
    )


def test_a_stand_in_that_honours_the_model_opens_the_channel(stage, hermes):
    hermes()
    config = configured(stage, model_overrides={"executor": "openai/gpt-5.5"})
    assert probe_channel(config).available
    assert channel_of(config)["proof_level"] == "child-construction"
    document = delegate_arguments(config, "execute-phase", "3")
    models = {role: given["model"] for role, given in document["single"].items()}
    assert models == {"executor": "openai/gpt-5.5", "verifier": "claude-sonnet-4-6"}
    assert document["batch"] == {"tasks": list(document["single"].values())}
    assert document["receipt"]["layers"]["child"]["status"] == "proven"
    assert document["receipt"]["runtime_enforced"] == "unknown"
    with pytest.raises(DeniedError):
        delegate_arguments(configured(stage, policy={"allowed_models": ["o3"]}), "execute-phase")


def test_the_answer_holds_for_one_version(stage, hermes):
    program = hermes()
    probe_channel(stage.config())
    assert known_channel(stage.config()).available
    program.write_text(program.read_text().replace("9.9.9", "9.10.0"))
    assert known_channel(stage.config()).receipt is None


@pytest.mark.parametrize(
    ("listed", "honoured"), [(True, ()), (True, ("single",)), (False, ("single", "batch"))]
)
def test_the_schema_and_both_forms_must_agree(stage, hermes, listed, honoured):
    hermes(listed, honoured)
    assert not probe_channel(stage.config()).available


def test_a_hermes_that_starts_no_child_proves_nothing(stage, stand_in):
    stand_in("sys.exit(1)", name="hermes")
    channel = probe_channel(stage.config())
    assert (channel.available, channel.receipt.layers.child.status) == (False, "unknown")


def test_a_closed_channel_refuses_an_explicit_model(stage):
    with pytest.raises(ConfigError) as refused:
        delegate_arguments(configured(stage, model_overrides={"executor": "o3"}), "execute-phase")
    assert "hermes/o3" in refused.value.failure.fix


def test_a_closed_channel_sends_other_bound_roles_to_modelbind(stage, modelbind):
    configured(stage, model_overrides={"planner": "hermes/o3", "plan-checker": "inherit"})
    document = modelbind("payload", "plan-phase", "--delegate", "--json").json
    assert list(document["run"]) == ["researcher", "planner"]
    assert {role: list(given) for role, given in document["single"].items()} == {
        "checker": ["goal"]
    }

import pytest

from router.gsd.payload import payload

PATHS = {
    "explicit": {"model_overrides": {"executor": "openai/gpt-5.4", "verifier": "hermes/opus"}},
    "inherit": {"runtime": "codex", "model_profile": "inherit"},
    "omit": {"resolve_model_ids": "omit"},
    "runtime-tier": {"runtime": "codex", "model_profile": "quality"},
    "cross-ai": {"workflow": {"cross_ai_execution": True}},
}


@pytest.mark.parametrize("path", PATHS)
def test_each_binding_path(load, snapshot, path):
    assert payload(load(PATHS[path]), "execute-phase") == snapshot


def test_plan_phase_has_its_three_roles(modelbind):
    document = modelbind("payload", "plan-phase", "--json").json
    tokens = {key: value for key, value in document.items() if key.endswith("_model")}
    assert tokens == {
        "researcher_model": "sonnet",
        "planner_model": "opus",
        "checker_model": "sonnet",
    }
    assert document["model_binding_receipts"]["agents"]["checker"]["agent"] == "gsd-plan-checker"


@pytest.mark.parametrize(
    ("runtime", "reason"),
    [("claude", "runtime-model-unsupported"), ("hermes", "missing-runtime-binding-channel")],
)
def test_an_explicit_model_that_nothing_can_run_is_unsupported(load, runtime, reason):
    config = load({"model_overrides": {"executor": "gemini-3-pro"}}, env={"GSD_RUNTIME": runtime})
    document = payload(config, "execute-phase")
    receipt = document["model_binding_receipts"]["agents"]["executor"]
    execution = document["agent_execution_bindings"]["agents"]["executor"]
    assert (receipt["rejection_reason"], receipt["passed_to_runtime"]) == (reason, False)
    assert (
        receipt["status"] == execution["status"] == execution["execution_driver"] == "unsupported"
    )
    assert "hermes/gemini-3-pro" in execution["suggested_fix"]


def test_a_model_that_policy_forbids_is_not_offered(load):
    document = payload(load(toml='policy.allowed_models = ["gpt-*"]'), "execute-phase")
    assert document["agent_execution_bindings"]["agents"]["executor"]["cli_model"] is None

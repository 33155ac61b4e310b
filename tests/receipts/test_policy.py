import pytest

from receipts import Policy
from receipts.policy import breaches, refusal
from receipts.schema import Cost, ReportedModel
from tests.receipts.samples import call, receipt


@pytest.mark.parametrize(
    ("pattern", "lane", "model", "allowed"),
    [
        ("gpt-5.4", "codex", "gpt-5.4", True),
        (" OpenAI/GPT-5.4 ", "codex", "gpt-5.4-2026-01-01", True),
        ("gpt-5.4", "codex", "gpt-5.4-mini", False),
        ("gpt-5.*", "hermes", "openai/gpt-5.5", True),
        ("openai/*", "codex", "gpt-5.5", True),
        ("openai/*", "claude", "claude-opus-4-7", False),
        ("hermes/*", "codex", "gpt-5.5", False),
        ("claude-opus-4.*", "claude", "us.anthropic.claude-opus-4-7-v1:0", True),
        ("claude-opus-*[1m]", "claude", "claude-opus-4-1", False),
        ("opus", "claude", "claude-opus-4-7", True),
        ("claude-opus-*", "claude", "opus", True),
        ("claude-opus-4*", "claude", "opus", False),
        ("claude-opus-4-7", "claude", "opus", False),
        ("claude-opus-*", "claude", "opusplan", False),
        ("claude-*", "claude", None, False),
        ("*", "claude", None, True),
    ],
)
def test_allowed_models(pattern, lane, model, allowed):
    route = receipt(model=model, lane=lane).route
    assert (refusal(Policy(allowed_models=[pattern]), "a", route) is None) == allowed


def test_the_configs_keys_are_a_policy_and_a_list_is_kept_as_a_tuple(stage):
    stage.write("modelbind.toml", '[policy]\nallowed_lanes = ["codex"]')
    config = stage.config()
    assert config.settings.policy == Policy(allowed_lanes=["codex"])
    assert isinstance(config.agent_keys("executor"), Policy)
    assert config.settings.policy.allowed_lanes == ("codex",)


@pytest.mark.parametrize("keys", [{"allowed_models": "gpt-*"}, {"allowed_model": ["gpt-*"]}])
def test_a_mistyped_policy_is_refused(keys):
    with pytest.raises(ValueError, match="allowed_model"):
        Policy(**keys)


def test_allowed_lanes_and_an_empty_list_allows_none():
    route = receipt().route
    assert refusal(Policy(allowed_lanes=["Codex"]), "a", route) is None
    assert refusal(Policy(allowed_lanes=["claude"]), "a", route).exit_code == 77
    assert refusal(Policy(allowed_lanes=[]), "a", route)
    assert refusal(Policy(allowed_models=[]), "a", route)


@pytest.mark.parametrize(("kind", "count"), [("subagent", 1), ("side", 1), ("other-program", 0)])
def test_subagents_differ_freely_unless_forbidden(kind, count):
    tapped, reported = receipt(calls=[call("gpt-5.5"), call("gpt-4o", kind=kind)]), receipt()
    reported.layers.diagnostics.evidence.reports = [ReportedModel(model="gpt-4o", call_class=kind)]
    for run in tapped, reported:
        assert breaches(Policy(), run) == []
        assert len(breaches(Policy(subagents_may_differ=False), run)) == count


@pytest.mark.parametrize(
    ("cost", "within"),
    [(Cost(usd=1), True), (Cost(usd=1.01), False), (Cost(usd=None), False), (None, False)],
)
def test_an_unknown_cost_is_not_within_the_ceiling(cost, within):
    assert (breaches(Policy(max_cost_usd=1), receipt(cost=cost)) == []) == within

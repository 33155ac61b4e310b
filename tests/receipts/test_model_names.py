import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts.model_names import same_model


@pytest.mark.parametrize(
    ("bound", "seen"),
    [
        ("openai/gpt-5.5", "gpt-5-5"),
        ("gpt-5.5", "gpt-5.5-2026-04-23"),
        ("Claude-Opus-4-7[1m]", "claude-opus-4.7"),
        ("claude-haiku-4-5", "claude-haiku-4-5@20251001"),
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("claude-opus-4-7", "arn:aws:bedrock:eu:1:inference-profile/eu.anthropic.claude-opus-4-7"),
        ("opus", "claude-opus-5-6"),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
        ("openai/gpt-5.5:nitro", "openai/gpt-5.5"),
        ("sonnet[1m]", "claude-3-7-sonnet-20250219"),
        ("opusplan", "claude-sonnet-5-6"),
    ],
)
def test_spellings_of_one_model_match(bound, seen):
    assert same_model(bound, seen)


@pytest.mark.parametrize(
    ("bound", "seen"),
    [
        ("gpt-5.4", "gpt-5.4-mini"),
        ("gpt-5", "gpt-5.4"),
        ("claude-opus-4", "claude-opus-4-1"),
        ("qwen3:32b", "qwen3:8b"),
        ("deepseek-v3", "deepseek-v4"),
        ("opus", "claude-haiku-4-5"),
        ("opus", "magnum-opus"),
        ("claude-opus-4-7", "opus"),
        ("openai/", "anthropic/"),
    ],
)
def test_other_models_do_not(bound, seen):
    assert not same_model(bound, seen)


@given(
    st.from_regex(r"[a-z]{2,6}-[0-9]\.[0-9]", fullmatch=True), st.sampled_from(["mini", "pro", "1"])
)
def test_a_suffix_makes_another_model_unless_declared_equivalent(model, suffix):
    other = f"{model}-{suffix}"
    assert not same_model(model, other)
    assert not same_model(other, model)
    assert same_model(model, other, equivalents=[other])

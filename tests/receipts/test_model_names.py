"""The pairs in data/ come from the public recordings that each one credits; `crossed` pairs were
made up from them. Their `same` is model-labelled."""

import json
from collections import Counter
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts.model_names import canonical, compare
from receipts.model_names.listings import providers

PAIRS = Path(__file__).with_name("data") / "model-name-pairs.jsonl"


def test_no_recorded_pair_is_judged_wrongly_and_most_are_decided():
    pairs = [json.loads(line) for line in PAIRS.read_text().splitlines()]
    found = Counter((it["same"], compare(it["requested"], it["reported"])) for it in pairs)
    assert found[True, "different"] == found[False, "same"] == 0
    assert found[True, "same"] + found[False, "different"] >= 0.9 * len(pairs)


def test_two_entries_of_a_makers_own_list_are_not_the_same_model():
    for provider in providers():
        if provider.id in ("anthropic", "x-ai", "deepseek", "moonshotai"):
            for first, second in permutations((model.id for model in provider.models), 2):
                assert compare(first, second) != "same", (first, second)


@pytest.mark.parametrize(
    ("bound", "seen"),
    [
        ("openai/gpt-5.5", "gpt-5-5"),
        ("gpt-5.5", "gpt-5.5-2026-04-23"),
        ("gpt-7-unlisted", "gpt-7-unlisted-2027-06-01"),
        ("Claude-Opus-4-7[1m]", " claude-opus-4.7 "),
        ("claude-haiku-4-5", "claude-haiku-4-5@20251001"),
        ("claude-haiku-4-5-20251001", "anthropic/claude-haiku-4-5"),
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1"),
        ("claude-3-5-sonnet-20241022", "claude-3-5-sonnet-v2@20241022"),
        ("claude-opus-4-7", "arn:aws:bedrock:eu:1:inference-profile/eu.anthropic.claude-opus-4-7"),
        ("opus", "claude-opus-5-6"),
        ("opus", "anthropic/claude-4.8-opus-20260528"),
        ("openai/gpt-5.5:nitro", "openai/gpt-5.5"),
        ("sonnet[1m]", "claude-3-7-sonnet-20250219"),
        ("opusplan", "claude-sonnet-5-6"),
        ("gpt-oss:20b", "openai.gpt-oss-20b-1:0"),
        ("gemini-2.0-flash", "models/gemini-2.0-flash-001"),
        ("mistral-large-latest", "mistral-large-2411"),
        ("llama-3.3-70b-instruct", "accounts/fireworks/models/llama-v3p3-70b-instruct"),
        ("Qwen3-Coder-30B-A3B-Instruct", r"C:\models\Qwen3-Coder-30B-A3B-Instruct-UD-Q4_K_XL.gguf"),
        ("GLM-4.5-Air", "GLM-4.5-Air-Q4_K_M-00001-of-00002.gguf"),
        ("house", "/models/house.gguf"),
        ("qwen3-8b", "unsloth_Qwen3-8B-GGUF_Qwen3-8B-Q4_K_M.gguf"),
        ("claude-opus-4-6", "claude-opus-4-6@default"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "claude-sonnet-4-5-20250929"),
        ("gpt-oss:120b-cloud", "gpt-oss:120b"),
        ("openai/gpt-5.5", "azure/gpt-5.5"),
    ],
)
def test_spellings_of_one_model_are_the_same(bound, seen):
    assert compare(bound, seen) == "same"


@pytest.mark.parametrize(
    ("bound", "seen"),
    [
        ("gpt-5.4", "gpt-5.4-mini"),
        ("gpt-5.5", "gpt-5.5-mini"),
        ("gpt-5", "gpt-5.4"),
        ("gpt-4", "gpt-4o"),
        ("gpt-5.2-codex", "gpt-5.2"),
        ("gpt-5.5", "gpt-9.1-unlisted"),
        ("gpt-5.5", "azure/prod-gpt-5.4-mini"),
        ("gpt-5.5", "gpt-oss-20b"),
        ("gpt-5.5", "deepseek-chat"),
        ("o3", "o4-mini"),
        ("claude-opus-4", "claude-opus-4-1"),
        ("claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20241022"),
        ("claude-opus-4-7", "haiku"),
        ("qwen3:32b", "qwen3:8b"),
        ("qwen3-coder", "/models/SmolLM2-135M-Instruct-Q8_0.gguf"),
        ("deepseek-v3", "deepseek-v4"),
        ("gemini-1.5-pro-001", "gemini-1.5-pro-002"),
        ("opus", "claude-haiku-4-5"),
        ("opus", "glm-4.7"),
        ("opus", "kimi-for-coding"),
        ("gpt-5.3-codex", "gpt-5.3-codex-spark"),
        ("mistral-large-latest", "mistral-medium-latest"),
        ("opus", "magnum-opus"),
        ("best", "claude-sonnet-4-6"),
    ],
)
def test_other_models_are_different(bound, seen):
    assert compare(bound, seen) == "different"
    assert compare(bound, seen, equivalents=[seen]) == "same"


@pytest.mark.parametrize(
    ("bound", "seen"),
    [
        ("gpt-5.5", "azure/prod-eastus"),
        ("gpt-5.5", "prod-gpt-eastus2"),
        ("gpt-5.5", "gpt-prod-2"),
        ("gpt-5.5", "gpt-5.5-2"),
        ("gpt-3.5-turbo", "gpt-35-turbo"),
        ("openrouter/auto", "gpt-5.5"),
        ("opus", "backup"),
        ("opus", "opus-backup"),
        ("opus", "arn:aws:bedrock:us-east-1:1:application-inference-profile/7x2k9q"),
        ("claude-opus-4-7", "opus"),
        ("gpt-4o-2024-05-13", "gpt-4o"),
        ("gemini-flash-latest", "gemini-2.5-flash"),
        ("gemini-3-pro-preview", "gemini-3-pro"),
        ("Qwen3-1.7B-Q8_0", "Qwen3-1.7B-Q4_K_M.gguf"),
        ("/models/qwen3-235b/model.gguf", "/models/qwen3-4b/model.gguf"),
        ("big.coder", "small.coder"),
        ("qwen3-coder", "Qwen3-Coder-30B-A3B-Instruct-Q4_K_M.gguf"),
        ("devstral", "Devstral-Small-2507-Q4_K_M.gguf"),
        ("gpt-5.5-medium", "gpt-5.5"),
        ("codex-MiniMax-M2.1", "MiniMax-M2.1"),
        ("team-a-b", "team-b-a"),
        ("openai/", "anthropic/"),
    ],
)
def test_the_rest_cannot_be_told(bound, seen):
    assert compare(bound, seen) == "unknown"


@given(
    st.from_regex(r"[a-z]{2,6}-[0-9]\.[0-9]", fullmatch=True), st.sampled_from(["mini", "pro", "1"])
)
def test_a_suffix_never_leaves_a_model_the_same(model, suffix):
    assert "same" not in (compare(model, f"{model}-{suffix}"), compare(f"{model}-{suffix}", model))


PIECES = ("gpt", "claude", "opus", "4", "5.5", "7b", "0613", "v1:0", "/", ".gguf", "-", "é", " ")
names = st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=6).map("-".join)


@given(names, names)
def test_any_text_gets_an_answer_and_no_name_differs_from_itself(first, second):
    assert compare(first, second) in ("same", "different", "unknown")
    assert compare(first, first) != "different"


def test_a_glob_sees_openrouters_spelling_as_anthropics():
    assert canonical("anthropic/claude-4.6-sonnet-20260217") == "claude-sonnet-4-6"
    assert canonical("claude-3-5-haiku-20241022") == "claude-3-5-haiku"

"""Answers recorded by running GSD itself.

gsd-cases.jsonl: `resolve-model` of get-shit-done 1.50.0-canary.0.
gsd-core-cases.jsonl: `resolve-execution` of @opengsd/gsd-core 1.14.0, on seeded random configs,
none left out. `rate_limits` is `--attempt` with `--failure-class quota-exceeded`.
"""

import json
from collections import Counter
from pathlib import Path

from router.binding.resolver import explain, next_attempt, resolve

DATA = Path(__file__).with_name("data")
DOCS = Path(__file__).parents[2] / "docs"


def cases(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def test_every_answer_of_gsd_holds(load):
    recorded = cases("gsd-cases.jsonl")
    assert len(recorded) == 395
    for case in recorded:
        config = load(case["config"])
        binding = resolve(config, case["agent"], case.get("attempt", 0))
        ours = {"model": binding.legacy_token, "reasoning_effort": binding.reasoning_effort}
        assert {key: ours[key] for key in case["expect"]} == case["expect"], case


def attempt_of(config, case):
    attempt = case.get("attempt", 0)
    for _ in range(case.get("rate_limits", 0)):
        attempt = next_attempt(config, case["agent"], attempt, rate_limited=True) or attempt
    return attempt


def model_difference(config, case, binding):
    """The row of the docs' table that explains another model than GSD Core's."""
    settings, theirs, ours = config.settings, case["expect"]["model"], binding.legacy_token
    on_claude = settings.runtime in (None, "claude")
    answers = explain(config, binding.agent, binding.attempt).answers
    escalation = settings.dynamic_routing.provider_escalation
    if binding.source == "override" and theirs in escalation:
        return "Override and `provider_escalation`"
    if settings.resolve_model_ids == "omit" and ours == "":
        return "Omit"
    if on_claude and config.catalog.aliases.get(theirs) == ours:
        return "A current Claude id"
    if on_claude and binding.source == "model-policy" and answers["model_policy"].value == ours:
        return "`model_policy` on Claude"
    if binding.source == "dynamic-routing":
        slot = config.value(*binding.where.key.split("."))
        if theirs == slot and slot in config.catalog.aliases:
            return "An alias in a routing slot"
        if "model_policy" in case["config"] and not on_claude:
            return "`model_policy` with dynamic routing"
    if settings.runtime == "hermes" and binding.source in ("profile", "phase-type"):
        alias = answers["Claude alias"].value
        assert theirs == f"anthropic/{config.catalog.aliases.get(alias, alias)}", case
        return '`runtime = "hermes"`'
    return None


def effort_difference(config, case, binding):
    effort = explain(config, binding.agent, binding.attempt).effort
    if effort.source in ("profile-override", "model-policy"):
        return "`reasoning_effort` in your own tier entry"
    if binding.source != "provider-escalation" or case["expect"]["exhausted"]:
        return "A rate limit with no provider left" if case.get("rate_limits") else None
    return None


def test_every_answer_of_gsd_core_holds_or_is_a_listed_difference(load):
    tally = Counter()
    for case in cases("gsd-core-cases.jsonl"):
        config = load(case["config"] | {"catalog": "gsd-core"})
        binding = resolve(config, case["agent"], attempt_of(config, case))
        differences = []
        if binding.legacy_token != case["expect"]["model"]:
            differences.append(model_difference(config, case, binding))
        if (binding.reasoning_effort or "inherit") != case["expect"]["effort"]:
            differences.append(effort_difference(config, case, binding))
        assert None not in differences, (case, binding)
        tally.update(differences or ["same"])
    page = (DOCS / "coming-from-gsd.md").read_text()
    assert f"{tally.pop('same')} of 600" in page
    assert [row for row in tally if f"\n| {row} |" not in page] == []

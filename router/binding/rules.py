"""The rules, in order. Each answers with a token or passes; the first answer wins."""

from collections.abc import Callable

from attrs import evolve, frozen

from receipts.schema import Source
from router.binding.attempts import providers_reached, routing_tier_at
from router.binding.tiers import Found, found, policy_entry, runtime_entry, tier_of
from router.config.loader import Config


@frozen
class Question:
    config: Config
    agent: str
    attempt: int
    model: str | None


def _flag(asked: Question) -> Found | None:
    return Found(asked.model, "flag", Source(key="--model")) if asked.model else None


def _override(asked: Question) -> Found | None:
    key = ("model_overrides", asked.agent)
    model = asked.config.value(*key)
    return found(asked.config, model, "override", key) if model else None


def _omit(asked: Question) -> Found | None:
    if asked.config.settings.resolve_model_ids != "omit":
        return None
    return found(asked.config, "", "resolve-model-omit", ("resolve_model_ids",))


def _dynamic_routing(asked: Question) -> Found | None:
    config = asked.config
    if reached := providers_reached(config, asked.attempt):
        key = ("dynamic_routing", "provider_escalation")
        return found(config, reached[-1], "provider-escalation", key)
    tier = routing_tier_at(config, asked.agent, asked.attempt)
    slot = tier and config.settings.dynamic_routing.tier_models.get(tier)
    if not tier or not slot:
        return None
    native = policy_entry(config, slot) or runtime_entry(config, slot)
    slot_key = ("dynamic_routing", "tier_models", tier)
    return found(config, native.value if native else slot, "dynamic-routing", slot_key)


def _inherit(asked: Question) -> Found | None:
    tier = tier_of(asked.config, asked.agent)
    return tier if tier.value == "inherit" else None


def _model_policy(asked: Question) -> Found | None:
    entry = policy_entry(asked.config, tier_of(asked.config, asked.agent).value)
    return entry and evolve(entry, source="model-policy")


def _runtime_tier(asked: Question) -> Found | None:
    return runtime_entry(asked.config, tier_of(asked.config, asked.agent).value)


def _alias(asked: Question) -> Found | None:
    config = asked.config
    tier = tier_of(config, asked.agent)
    if tier.value == "inherit":
        return None
    if config.settings.resolve_model_ids is True:
        where = config.source("catalog", "aliases", tier.value) or tier.where
        return evolve(tier, value=config.catalog.aliases[tier.value], where=where)
    return tier


RULES: dict[str, Callable[[Question], Found | None]] = {
    "--model": _flag,
    "model_overrides": _override,
    "omit": _omit,
    "dynamic_routing": _dynamic_routing,
    "inherit": _inherit,
    "model_policy": _model_policy,
    "runtime tier": _runtime_tier,
    "Claude alias": _alias,
}

"""How hard a model is asked to reason."""

from attrs import evolve

from router.binding.attempts import escalations, providers_reached
from router.binding.tiers import Found, found, policy_entry, runtime_entry, tier_of
from router.config.loader import Config

_LADDER = ("minimal", "low", "medium", "high", "xhigh", "max")


def effort_of(config: Config, agent: str, attempt: int, *, by_tier: bool) -> Found | None:
    """`by_tier` says that the model came from a tier, whose entry may then set the effort too."""
    keys, catalog = config.settings.effort, config.catalog
    routing_tier = catalog.agents[agent].routing_tier
    entry = _tier_effort(config, agent) if by_tier else None
    if agent in keys.agent_overrides:
        key = ("effort", "agent_overrides", agent)
        effort = found(config, keys.agent_overrides[agent], "effort", key)
    elif routing_tier in keys.routing_tier_defaults:
        key = ("effort", "routing_tier_defaults", routing_tier)
        effort = found(config, keys.routing_tier_defaults[routing_tier], "effort", key)
    elif entry and entry.source in ("profile-override", "model-policy"):
        return entry  # the user's own word beats a built-in default
    elif not (catalog.always_sets_effort or config.source("effort")):
        return entry
    elif routing_tier:
        effort = found(config, catalog.efforts[routing_tier], "effort")
    else:
        effort = found(config, keys.default, "effort", ("effort", "default"))
    if effort.value not in _LADDER:
        return effort
    steps = len(providers_reached(config, attempt)) or escalations(config, attempt)
    raised = _LADDER.index(effort.value) + steps
    return evolve(effort, value=_LADDER[min(raised, len(_LADDER) - 1)])


def _tier_effort(config: Config, agent: str) -> Found | None:
    tier = tier_of(config, agent).value
    if policy_entry(config, tier):
        return policy_entry(config, tier, "reasoning_effort")
    if config.catalog.runtime in config.catalog.runtimes_with_effort:
        return runtime_entry(config, tier, "reasoning_effort")
    return None

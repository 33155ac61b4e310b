"""Looks up an agent's tier, the tier's model, and the reasoning effort, at each attempt.

With dynamic routing, attempts first climb the routing tiers, then go through the models of
`provider_escalation`.
"""

from typing import TypeVar

from attrs import evolve, frozen

from receipts.records import Source
from router.config.loader import Config
from router.config.settings import ROUTING_TIERS, RoutingTier

_POLICY_KEYS = {"opus": "high", "sonnet": "medium", "haiku": "low"}
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")

T = TypeVar("T")


@frozen
class Found:
    """A value, the name of the rule that gave it, and where it was set."""

    value: str
    source: str
    where: Source


def found(config: Config, value: str, source: str, *keys: tuple[str, ...]) -> Found:
    """A `Found` located at the first of `keys` that a file sets, else in the catalog."""
    where = next(filter(None, (config.source(*key) for key in keys)), None)
    return Found(value, source, where or Source(key=f"the {config.settings.catalog.base} catalog"))


def tier_of(config: Config, agent: str) -> Found:
    """The agent's tier: opus, sonnet, haiku or inherit."""
    settings, listed = config.settings, config.catalog.agents[agent]
    if agent in settings.agents and (tier := settings.agents[agent].tier):
        return found(config, tier, "agent-tier", ("agents", agent, "tier"))
    if listed.phase_type in settings.models:
        key = ("models", listed.phase_type)
        return found(config, settings.models[listed.phase_type], "phase-type", key)
    profile = settings.model_profile
    if profile == "inherit":
        return found(config, profile, "inherit-profile", ("model_profile",))
    changed = ("catalog", "agents", agent, "profiles", profile)
    return found(config, listed.profiles[profile], "profile", changed, ("model_profile",))


def policy_entry(config: Config, tier: str, field: str = "model") -> Found | None:
    """A field of the tier's entry under `model_policy`."""
    policy, runtime = config.settings.model_policy, config.catalog.runtime
    if tier not in _POLICY_KEYS:
        return None
    key = ("model_policy", "runtime_tiers", runtime, tier)
    if config.value(*key, "model"):
        return _configured(config, "model-policy", *key, field)
    if policy.provider in ("generic", "custom"):
        generic = _configured(config, "model-policy", "model_policy", _POLICY_KEYS[tier])
        return generic if field == "model" else None
    preset = config.catalog.providers.get(policy.provider or "")
    value = preset and preset[policy.budget][tier].get(field)
    return found(config, value, "preset", ("model_policy", "provider")) if value else None


def runtime_entry(config: Config, tier: str, field: str = "model") -> Found | None:
    """A field of the tier's entry for the runtime: the user's, else the catalog's."""
    runtime = config.catalog.runtime
    key = (runtime, tier, field)
    if own := _configured(config, "profile-override", "model_profile_overrides", *key):
        return own
    value = config.catalog.runtimes.get(runtime, {}).get(tier, {}).get(field)
    keys = ("catalog", "runtimes", *key), ("runtime",)
    return found(config, value, "runtime-tier", *keys) if value else None


def _configured(config: Config, source: str, *key: str) -> Found | None:
    value = config.value(*key)
    return found(config, value, source, key) if value else None


def escalations(config: Config, attempt: int | None = None) -> int:
    """How many steps up an attempt has taken; with no attempt, the most that any takes."""
    routing = config.settings.dynamic_routing
    most = routing.max_escalations if routing.enabled and routing.escalate_on_failure else 0
    return most if attempt is None else min(attempt, most)


def providers(config: Config) -> tuple[str, ...]:
    """The models of `provider_escalation`. As in GSD, `max_escalations` caps this list too."""
    return config.settings.dynamic_routing.provider_escalation[: escalations(config)]


def providers_reached(config: Config, attempt: int) -> tuple[str, ...]:
    """The `providers` that have been tried by this attempt, which runs on the last of them."""
    return providers(config)[: max(0, attempt - escalations(config))]


def routing_tier_at(config: Config, agent: str, attempt: int) -> RoutingTier | None:
    """The agent's routing tier at an attempt; None if dynamic routing does not apply."""
    start = config.catalog.agents[agent].routing_tier
    if start is None or not config.settings.dynamic_routing.enabled:
        return None
    return _step_up(ROUTING_TIERS, start, escalations(config, attempt))


def effort_of(config: Config, agent: str, attempt: int, *, by_tier: bool) -> Found | None:
    """The agent's reasoning effort, or None to let the CLI decide.

    `by_tier` says that the model came from a tier, whose entry may then set the effort too.
    """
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
        return entry  # the user's own setting beats a built-in default
    elif not (catalog.always_sets_effort or config.source("effort")):
        return entry
    elif routing_tier:
        effort = found(config, catalog.efforts[routing_tier], "effort")
    else:
        effort = found(config, keys.default, "effort", ("effort", "default"))
    if effort.value not in _EFFORTS:
        return effort
    steps = len(providers_reached(config, attempt)) or escalations(config, attempt)
    return evolve(effort, value=_step_up(_EFFORTS, effort.value, steps))


def _step_up(levels: tuple[T, ...], start: T, steps: int) -> T:
    return levels[min(levels.index(start) + steps, len(levels) - 1)]


def _tier_effort(config: Config, agent: str) -> Found | None:
    tier = tier_of(config, agent).value
    if policy_entry(config, tier):
        return policy_entry(config, tier, "reasoning_effort")
    if config.catalog.runtime in config.catalog.runtimes_with_effort:
        return runtime_entry(config, tier, "reasoning_effort")
    return None

"""The tier lookup: an agent's tier, and what that tier means under this config."""

from attrs import evolve, frozen

from receipts.records import Source
from router.binding.escalation import escalations, providers_reached
from router.config.loader import Config

_POLICY_KEYS = {"opus": "high", "sonnet": "medium", "haiku": "low"}


@frozen
class Found:
    """A value, what it came from, and where that was set."""

    value: str
    source: str
    where: Source


def built_in(config: Config) -> Source:
    return Source(key=f"the {config.settings.catalog.base} catalog")


def found(config: Config, value: str, source: str, *keys: tuple[str, ...]) -> Found:
    """Credits the first of `keys` that a file sets, else the catalog."""
    where = next(filter(None, (config.source(*key) for key in keys)), None)
    return Found(value, source, where or built_in(config))


def tier_of(config: Config, agent: str) -> Found:
    """opus, sonnet, haiku or inherit."""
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

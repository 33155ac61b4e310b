"""Dynamic routing's attempts: first the climb through the tiers, then `provider_escalation`."""

from router.config.loader import Config
from router.config.settings import RoutingTier

_LADDER: tuple[RoutingTier, ...] = ("light", "standard", "heavy")


def escalations(config: Config, attempt: int | None = None) -> int:
    """How many steps up an attempt has taken; with no attempt, the most that any takes."""
    routing = config.settings.dynamic_routing
    most = routing.max_escalations if routing.enabled and routing.escalate_on_failure else 0
    return most if attempt is None else min(attempt, most)


def providers(config: Config) -> tuple[str, ...]:
    # GSD caps this list by max_escalations too.
    return config.settings.dynamic_routing.provider_escalation[: escalations(config)]


def providers_reached(config: Config, attempt: int) -> tuple[str, ...]:
    """Those that have had their turn by this attempt; it runs on the last."""
    return providers(config)[: max(0, attempt - escalations(config))]


def routing_tier_at(config: Config, agent: str, attempt: int) -> RoutingTier | None:
    start = config.catalog.agents[agent].routing_tier
    if start is None or not config.settings.dynamic_routing.enabled:
        return None
    return _LADDER[min(_LADDER.index(start) + escalations(config, attempt), len(_LADDER) - 1)]

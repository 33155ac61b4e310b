"""Checks that need the merged settings: unknown names, and which mistakes matter."""

import re
from collections.abc import Iterable, Iterator

from attrs import evolve

from router.config.catalog import Catalog
from router.config.key_types import (
    AGENT_TABLES,
    RUNTIME_TABLES,
    choices,
    fields_at,
    tidy_value,
    type_at,
)
from router.config.normalize import Entry, Mistake, quoted
from router.config.settings import Settings
from router.config.unknown_keys import belongs_at_top, closest, near_miss, suggest

_AGENT_NAME = r"\w[\w.-]{0,63}"
_ALWAYS_MATTER = {
    *("model_overrides", "resolve_model_ids", "runtime", "effort", "catalog"),
    *("agents", "lanes", "default_lane", "equivalent_models"),
}


def unknown_names(
    entries: Iterable[Entry], settings: Settings, catalog: Catalog
) -> Iterator[Mistake]:
    """Agents and runtimes that nothing defines."""
    active = catalog.runtime
    runtimes = [*catalog.runtimes, *settings.lanes]
    tuned = {*settings.model_profile_overrides, *settings.model_policy.runtime_tiers}
    for entry in entries:
        table, name = entry.key[:-1], entry.key[-1]
        if entry.key == ("runtime",) and active not in (*runtimes, *tuned):
            yield Mistake(entry, f"unknown runtime {quoted(active)}", suggest(active, runtimes))
        elif table in RUNTIME_TABLES and name not in (*runtimes, active):
            if likely := near_miss(name, (*runtimes, active)):
                meant = evolve(entry, key=(*table, likely))
                fix = f"did you mean {likely!r}?"
                yield Mistake(meant, f"unknown runtime {quoted(name)}", fix, misspelt=True)
        elif table in (("agents",), ("catalog", "agents")):
            yield from _badly_named(entry, name, catalog)
        elif table in AGENT_TABLES and name not in catalog.agents and name[:1] not in "_$/":
            likely = near_miss(name, catalog.agents)
            meant = evolve(entry, key=(*table, likely or name))
            fix = belongs_at_top(entry.key) or agent_fix(name, catalog)
            yield Mistake(meant, f"unknown agent {quoted(name)}", fix, misspelt=True)


def _badly_named(entry: Entry, name: str, catalog: Catalog) -> Iterator[Mistake]:
    if not re.fullmatch(_AGENT_NAME, name):
        fix = "use up to 64 letters, digits, dots, dashes and underscores"
        yield Mistake(entry, f"{quoted(name)} cannot be an agent's name", fix)
    elif name in catalog.own_agents:
        # Else a typo would declare a new agent, and the one that was meant would keep its model.
        likely = near_miss(name, catalog.agents.keys() - catalog.own_agents, cutoff=0.87)
        if likely:
            fix = f"did you mean {likely!r}? If not, declare it under [catalog.agents.{name}] too"
            message = f"{quoted(name)} is very like one of GSD's agents"
            yield Mistake(entry, message, fix, misspelt=True)


def agent_fix(name: str, catalog: Catalog) -> str:
    """The fix for an unknown agent."""
    own = name if re.fullmatch(_AGENT_NAME, name) else "NAME"
    declare = f"declare your own agent under [agents.{own}]"
    likely = closest(name, catalog.agents)
    if likely:
        return f"did you mean {likely!r}? Or {declare}"
    return f"`modelbind resolve` lists the agents; or {declare}"


def matters(mistake: Mistake, settings: Settings, catalog: Catalog) -> bool:
    """Whether dropping the entry could change a binding, a route, or what a run may do."""
    uses_tiers = settings.resolve_model_ids != "omit"
    policy = settings.model_policy
    match mistake.entry.key:
        case ("model_overrides", agent) | ("effort", "agent_overrides", agent):
            return agent in catalog.agents
        case ("models", phase_type):
            return uses_tiers and any(a.phase_type == phase_type for a in catalog.agents.values())
        case ("model_profile" | "models",):
            return uses_tiers
        case ("dynamic_routing",) | ("dynamic_routing", "enabled"):
            return uses_tiers
        case ("dynamic_routing", *_):
            return uses_tiers and settings.dynamic_routing.enabled
        case ("model_profile_overrides", name, *_) | ("model_policy", "runtime_tiers", name, *_):
            return name == catalog.runtime and _picks_tiers(settings)
        case ("model_policy", "budget"):
            return policy.provider in catalog.providers and _picks_tiers(settings)
        case ("model_policy", "high" | "medium" | "low"):
            return policy.provider in ("generic", "custom") and _picks_tiers(settings)
        case ("model_policy" | "model_profile_overrides", *_):
            return _picks_tiers(settings)
        case ("workflow",):
            return mistake.misspelt
        case ("workflow", "agent_execution_driver"):
            return True
        case ("access" | "auth" | "guards" | "pin" | "policy" | "proof", *rest):
            return bool(rest) or not mistake.misspelt or _fits(mistake.entry)
        case ("confine" | "writable" | "notify_command",):
            return not mistake.misspelt or _fits(mistake.entry)
        case (first, *_):
            return first in _ALWAYS_MATTER
    return False


def _fits(entry: Entry) -> bool:
    """Whether the value suits the key that was meant: `acess = "read-only"`, not `oauth = {}`."""
    if isinstance(entry.value, dict):
        return entry.key in (("guards",), ("policy",)) and any(
            near_miss(name, fields_at(entry.key)) for name in entry.value
        )
    return tidy_value(entry.key, entry.value) in choices(type_at(entry.key))


def _picks_tiers(settings: Settings) -> bool:
    """Whether any agent can get its model from a tier."""
    inherits = (
        settings.model_profile == "inherit"
        and set(settings.models.values()) <= {"inherit"}
        and not settings.dynamic_routing.enabled
        and not any(agent.tier for agent in settings.agents.values())
    )
    return settings.resolve_model_ids != "omit" and not inherits

"""What only the merged settings can tell: which faults matter, and which names mean nothing."""

import re
from collections.abc import Iterable, Iterator, Mapping

from attrs import evolve

from router.config.catalog import Catalog
from router.config.files import Key
from router.config.normalize import Entry, Fault, shown
from router.config.settings import Settings
from router.config.shapes import (
    AGENT_TABLES,
    RUNTIME_TABLES,
    choices,
    fields_at,
    shape_at,
    tidy_value,
)
from router.config.unknown_keys import belongs_at_top, closest, near_miss, suggest

_LANE_SECRETS = ("base_url", "key_env", "env", "program")
_AGENT_NAME = r"\w[\w.-]{0,63}"


def overreach(entries: Iterable[Entry], users: Mapping[Key, Entry]) -> Iterator[Fault]:
    """What a project's files may not set, since anyone who can open a pull request writes them."""
    for entry in entries:
        match entry.key:
            case _ if entry.file.trusted or entry.value is None:
                continue
            case ("access",) | ("agents", _, "access") if entry.value == "full":
                power = "grant full access"
            case ("guards", "cli_first", _) if re.match(r"\S*/", str(entry.value)):
                power = "name a program by its path"
            case ("lanes", _, field, *_) if field in _LANE_SECRETS:
                power = "choose a lane's program, endpoint, credential or environment"
            case ("lanes", lane, "adapter") if _rewires(entry, lane, users):
                power = "change the adapter of a lane that you set up"
            case _:
                continue
        fix = "set it in your own modelbind/config.toml, or name this file with --config"
        yield Fault(entry, f"a project's files cannot {power}", fix)


def _rewires(entry: Entry, lane: str, users: Mapping[Key, Entry]) -> bool:
    adapter = users[entry.key].value if entry.key in users else lane
    is_users = any(("lanes", lane, field) in users for field in _LANE_SECRETS)
    return is_users and entry.value != adapter


def unknown_names(
    entries: Iterable[Entry], settings: Settings, catalog: Catalog
) -> Iterator[Fault]:
    """Agents and runtimes that nothing defines."""
    active = catalog.runtime
    runtimes = [*catalog.runtimes, *settings.lanes]
    tuned = {*settings.model_profile_overrides, *settings.model_policy.runtime_tiers}
    for entry in entries:
        table, name = entry.key[:-1], entry.key[-1]
        if entry.key == ("runtime",) and active not in (*runtimes, *tuned):
            yield Fault(entry, f"unknown runtime {shown(active)}", suggest(active, runtimes))
        elif table in RUNTIME_TABLES and name not in (*runtimes, active):
            if likely := near_miss(name, (*runtimes, active)):
                meant = evolve(entry, key=(*table, likely))
                yield Fault(
                    meant, f"unknown runtime {shown(name)}", f"did you mean {likely!r}?", True
                )
        elif table in (("agents",), ("catalog", "agents")):
            yield from _badly_named(entry, name, catalog)
        elif table in AGENT_TABLES and name not in catalog.agents and name[:1] not in "_$/":
            likely = near_miss(name, catalog.agents)
            meant = evolve(entry, key=(*table, likely or name))
            fix = belongs_at_top(entry.key) or agent_fix(name, catalog)
            yield Fault(meant, f"unknown agent {shown(name)}", fix, True)


def _badly_named(entry: Entry, name: str, catalog: Catalog) -> Iterator[Fault]:
    if not re.fullmatch(_AGENT_NAME, name):
        fix = "use up to 64 letters, digits, dots, dashes and underscores"
        yield Fault(entry, f"{shown(name)} cannot be an agent's name", fix)
    elif name in catalog.own_agents:
        # Else a typo would declare a new agent, and the one that was meant would keep its model.
        likely = near_miss(name, catalog.agents.keys() - catalog.own_agents, cutoff=0.87)
        if likely:
            fix = f"did you mean {likely!r}? If not, declare it under [catalog.agents.{name}] too"
            yield Fault(entry, f"{shown(name)} is very like one of GSD's agents", fix, True)


def agent_fix(name: str, catalog: Catalog) -> str:
    own = name if re.fullmatch(_AGENT_NAME, name) else "NAME"
    declare = f"declare your own agent under [agents.{own}]"
    likely = closest(name, catalog.agents)
    if likely:
        return f"did you mean {likely!r}? Or {declare}"
    return f"`modelbind resolve` lists the agents; or {declare}"


def matters(fault: Fault, settings: Settings, catalog: Catalog) -> bool:
    """Whether dropping the entry could change a binding, a route, or what a run may do."""
    uses_tiers = settings.resolve_model_ids != "omit"
    policy = settings.model_policy
    match fault.entry.key:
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
            return fault.misspelt
        case ("workflow", "agent_execution_driver"):
            return True
        case ("access" | "auth" | "guards" | "pin" | "policy" | "proof", *rest):
            return bool(rest) or not fault.misspelt or _fits(fault.entry)
        case (first, *_):
            return first in _ALWAYS_MATTER
    return False


_ALWAYS_MATTER = {
    *("model_overrides", "resolve_model_ids", "runtime", "effort", "catalog"),
    *("agents", "lanes", "default_lane", "equivalent_models"),
}


def _fits(entry: Entry) -> bool:
    """Whether the value suits the key that was meant: `acess = "read-only"`, not `oauth = {}`."""
    if isinstance(entry.value, dict):
        return entry.key in (("guards",), ("policy",)) and any(
            near_miss(name, fields_at(entry.key)) for name in entry.value
        )
    return tidy_value(entry.key, entry.value) in choices(shape_at(entry.key))


def _picks_tiers(settings: Settings) -> bool:
    inherits = (
        settings.model_profile == "inherit"
        and set(settings.models.values()) <= {"inherit"}
        and not settings.dynamic_routing.enabled
        and not any(agent.tier for agent in settings.agents.values())
    )
    return settings.resolve_model_ids != "omit" and not inherits

"""The agents, and what each tier means on each runtime. The tables are in catalog.json."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from attrs import frozen

from router.config.settings import PhaseType, RoutingTier, Settings
from router.system.lenient_json import overlay

TierTable = Mapping[str, Mapping[str, str]]

_OWN_AGENT = {"quality": "opus", "balanced": "sonnet", "budget": "haiku", "adaptive": "sonnet"}


@frozen(kw_only=True)
class Agent:
    profiles: Mapping[str, str]
    phase_type: PhaseType | None = None
    routing_tier: RoutingTier | None = None


@frozen(kw_only=True)
class Catalog:
    """The built-in tables with the config's changes applied."""

    source: str
    agents: Mapping[str, Agent]
    own_agents: frozenset[str]
    """The agents that only `[agents.NAME]` declares."""
    aliases: Mapping[str, str]
    runtimes: Mapping[str, TierTable]
    default_runtime: str
    runtime: str
    """The runtime in use."""
    runtimes_with_effort: list[str]
    providers: Mapping[str, Mapping[str, TierTable]]
    """The presets of `model_policy`, by provider and budget."""
    efforts: Mapping[str, str]
    """The default reasoning effort of each routing tier."""
    always_sets_effort: bool


@cache
def _built_in() -> dict[str, Any]:
    tables: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return tables


def build_catalog(settings: Settings) -> Catalog:
    given = settings.model_dump(include={"catalog"}, exclude_none=True, exclude_unset=True)
    changes = {key: table for key, table in given.get("catalog", {}).items() if key != "base"}
    tables = overlay(_built_in()["gsd"], _built_in()[settings.catalog.base], changes)
    agents = {
        name: Agent(**overlay({"profiles": _OWN_AGENT}, tables["agents"].get(name, {})))
        for name in (*tables["agents"], *settings.agents)
    }
    own = frozenset(agents.keys() - tables.pop("agents").keys())
    runtime = settings.runtime or tables["default_runtime"]
    return Catalog(agents=agents, own_agents=own, runtime=runtime, **tables)


def agent_name(spelled: str) -> str:
    """The standard spelling of an agent's name: `Executor` is `gsd-executor`."""
    name = spelled.strip().lower()
    return f"gsd-{name}" if f"gsd-{name}" in _built_in()["gsd"]["agents"] else name

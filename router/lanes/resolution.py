"""An agent's binding with its route, or with the reason that it has none."""

from typing import Any

from attrs import frozen

from receipts.schema import Failure
from router.binding.drift import Fields, Snapshot
from router.binding.resolver import Binding, agents, attempts, resolve
from router.config.loader import Config
from router.errors import ConfigError
from router.lanes.route import Route, route

# Where a value is set is left out, so that moving a line in a config file is no drift.
_SAVED = {
    "binding": ("kind", "resolved_model", "reasoning_effort"),
    "route": ("lane", "execution_driver", "cli_model", "equivalents"),
    "refusal": ("kind",),
}


@frozen
class Resolution:
    binding: Binding
    route: Route | None
    refusal: Failure | None = None

    def document(self) -> dict[str, Any]:
        routed = self.route.record().model_dump(exclude={"argv"}) if self.route else None
        refused = {"refusal": self.refusal.model_dump(mode="json")} if self.refusal else {}
        binding = self.binding.record().model_dump()
        return {"agent": self.binding.agent, "binding": binding, "route": routed, **refused}


def resolution(
    config: Config, agent: str, attempt: int = 0, *, parent_model: str | None = None
) -> Resolution:
    binding = resolve(config, agent, attempt)
    try:
        return Resolution(binding, route(config, binding, parent_model=parent_model))
    except ConfigError as error:
        if error.failure.kind == "unknown-lane":  # the config's fault, not this agent's
            raise
        return Resolution(binding, None, error.failure)


def snapshot(config: Config) -> Snapshot:
    """What every agent would run on, at each attempt, whoever starts it."""
    return {agent: _saved_attempts(config, agent) for agent in agents(config)}


def _saved_attempts(config: Config, agent: str) -> Fields:
    fields: Fields = {}
    for attempt in range(attempts(config, agent)):
        document = resolution(config, agent, attempt, parent_model="").document()
        prefix = f"retry{attempt}." if attempt else ""
        for part, names in _SAVED.items():
            values = document.get(part) or {}
            fields |= {f"{prefix}{part}.{name}": values[name] for name in names if values.get(name)}
    return fields

"""Each agent's binding and route, and the saved copy that `resolve --check` compares them with."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from receipts.records import Failure, Source
from router.binding.resolver import Binding, agents, attempts, resolve
from router.config.files import read_file
from router.config.loader import Config
from router.errors import ConfigError, FailureKind
from router.lanes.routing import Route, route

FORMAT = 1
# The fields that are saved. A value's source is not, so moving a config line is not a change.
_SAVED = {
    "binding": ("kind", "resolved_model", "reasoning_effort"),
    "route": ("lane", "execution_driver", "cli_model", "equivalents"),
    "refusal": ("kind",),
}

Fields = dict[str, Any]
Snapshot = dict[str, Fields]
"""Each agent's fields, under dotted names such as `route.lane`."""


@frozen
class Resolution:
    """An agent's binding with its route, if it has one, and any reason that it cannot run."""

    binding: Binding
    route: Route | None
    refusal: Failure | None = None
    """With a route, the reason is the policy."""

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
        routed = route(config, binding, parent_model=parent_model)
    except ConfigError as error:
        if error.failure.kind == FailureKind.UNKNOWN_LANE:  # the config's fault, not this agent's
            raise
        return Resolution(binding, None, error.failure)
    keys = config.agent_keys(binding.agent)
    if keys.allowed_models is None and keys.allowed_lanes is None:
        return Resolution(binding, routed)
    from receipts import policy  # it loads the whole receipt format

    refusal = policy.refusal(keys, binding.agent, routed.record())
    return Resolution(
        binding, routed, refusal and refusal.model_copy(update={"where": binding.where})
    )


def snapshot(config: Config) -> Snapshot:
    """Return what every agent would run on at each attempt, ignoring any parent's model."""
    return {agent: _saved_attempts(config, agent) for agent in agents(config)}


def _saved_attempts(config: Config, agent: str) -> Fields:
    fields: Fields = {}
    for attempt in range(attempts(config, agent)):
        found = resolution(config, agent, attempt, parent_model="")
        # The policy is not part of a binding or a route.
        document = (evolve(found, refusal=None) if found.route else found).document()
        prefix = f"retry{attempt}." if attempt else ""
        for part, names in _SAVED.items():
            values = document.get(part) or {}
            fields |= {f"{prefix}{part}.{name}": values[name] for name in names if values.get(name)}
    return fields


@frozen
class Change:
    agent: str
    field: str | None
    """None when the whole agent was added or removed."""
    saved: Any
    current: Any


def dumps(snapshot: Snapshot) -> str:
    return json.dumps({"format": FORMAT, "agents": snapshot}, indent=2, sort_keys=True) + "\n"


def may_replace(path: Path) -> bool:
    """Whether the file is missing, empty or a snapshot, even one with merge conflicts."""
    content = path.read_bytes().strip() if path.is_file() else b""
    return not content or b'"binding.kind"' in content


def load(path: Path, project: Path) -> Snapshot:
    fix = "write it with `modelbind resolve --write FILE`"
    try:
        file = read_file(path, project, trusted=False)
        saved = json.loads(file.text)
        if saved["format"] == FORMAT and all(isinstance(a, dict) for a in saved["agents"].values()):
            return dict(saved["agents"])
        problem = "is in a format that this version does not know"
    except ConfigError as error:
        problem = error.failure.message.removeprefix("the file ")
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        problem = "does not hold saved bindings"
    raise ConfigError(
        FailureKind.BAD_SNAPSHOT, f"the file {problem}", fix=fix, where=Source(file=str(path))
    )


def changes(saved: Snapshot, current: Snapshot) -> Iterator[Change]:
    for agent in sorted(saved.keys() | current.keys()):
        before, after = saved.get(agent), current.get(agent)
        if before is None or after is None:
            yield Change(agent, None, before, after)
            continue
        for field in sorted(before.keys() | after.keys()):
            if before.get(field) != after.get(field):
                yield Change(agent, field, before.get(field), after.get(field))


def diff(found: list[Change]) -> Iterator[str]:
    """Yield lines like a unified diff's: `-` is the saved value, and `+` the current one."""
    agent = None
    for change in found:
        if change.agent != agent:
            agent = change.agent
            yield f"@@ {agent}"
        for sign, value in (("-", change.saved), ("+", change.current)):
            fields = {change.field: value} if change.field else value or {}
            for name, shown in fields.items():
                if shown is not None:
                    yield f"{sign} {name}: {json.dumps(shown)}"

"""Choose the lane for a binding. Only the config decides, never what is installed."""

import re
from typing import TYPE_CHECKING

from attrs import frozen

from receipts.model_names import ALIAS_LINES, equivalents_of, same_model
from receipts.records import RouteRecord, Source
from router.binding.resolver import Binding
from router.config.loader import Config
from router.config.settings import LaneKeys
from router.errors import ConfigError, FailureKind
from router.lanes.registry import CLIS, INHERIT_LANE
from router.lanes.spec import LaneSpec

if TYPE_CHECKING:
    from router.lanes.base import Adapter

PARENT_VARIABLE = "MODELBIND_PARENT_MODEL"


@frozen(kw_only=True)
class Lane:
    """A built-in or user-defined lane: the CLI that it runs, and the user's settings for it."""

    name: str
    cli_name: str
    keys: LaneKeys

    @property
    def spec(self) -> LaneSpec:
        return CLIS[self.cli_name]

    @property
    def program(self) -> str:
        return self.keys.program or self.cli_name

    @property
    def takes_any_family(self) -> bool:
        return self.spec.family is None or self.name != self.cli_name


@frozen(kw_only=True)
class Route:
    """The lane that a binding runs on, and the model name that its CLI is given."""

    lane: str
    via: Lane
    provider_family: str
    execution_driver: str
    model: str | None = None
    """As it was bound or inherited, with its routing prefix."""
    cli_model: str | None = None
    floating: bool = False
    """Whether `cli_model` is an alias, which the CLI maps to a model of its own choice."""
    equivalents: tuple[str, ...] = ()

    @property
    def adapter(self) -> "Adapter":
        return self.via.spec.adapter

    def record(self) -> RouteRecord:
        return RouteRecord.model_validate(self, from_attributes=True)


def lanes(config: Config) -> dict[str, Lane]:
    """Return every lane by name: the built-in ones, then the user's own."""
    defined = dict.fromkeys(CLIS, LaneKeys()) | config.settings.lanes
    for name, keys in defined.items():
        if (keys.adapter or name) not in CLIS:
            raise ConfigError(
                FailureKind.UNKNOWN_LANE,
                f"the lane {name} has no adapter that modelbind knows",
                where=config.source("lanes", name, "adapter") or config.source("lanes", name),
                fix=f"set its `adapter` to one of {', '.join(CLIS)}",
            )
    return {
        name: Lane(name=name, cli_name=keys.adapter or name, keys=keys)
        for name, keys in defined.items()
    }


def route(
    config: Config, binding: Binding, *, lane: str | None = None, parent_model: str | None = None
) -> Route:
    """Raises ConfigError if no lane takes the model. `lane` places only an agent without one."""
    known = lanes(config)
    chosen = _named(known, lane, Source(key="--lane"))
    chosen = chosen or _named(known, config.settings.default_lane, config.source("default_lane"))
    imposed = _imposed_lane(config, binding, known)
    model, where = binding.init_token, binding.where
    if not model:
        model, where = _parent(config, parent_model)
        if model and chosen and chosen.takes_any_family:
            imposed = imposed or chosen
    if not model:
        via = _driver_lane(config, known) or chosen or _default_lane(config, binding, known)
        driver = _driver(config, via)
        return Route(lane=via.name, via=via, provider_family="unknown", execution_driver=driver)
    via, name = _lane_for_model(model, known, imposed, where)
    name = _cli_model(config, via, model, name, where)
    return Route(
        lane=via.name,
        via=via,
        provider_family=family(name),
        execution_driver=_driver(config, via),
        model=model,
        cli_model=name,
        floating=_alias(name) is not None,
        equivalents=_equivalents(config, model, name),
    )


def family(model: str) -> str:
    name = model.lower()
    for spec in CLIS.values():
        if spec.family and (name.startswith(spec.prefix) or re.match(spec.models, name)):
            return spec.family
    return "google" if name.startswith(("gemini", "google/")) else "unknown"


def _named(known: dict[str, Lane], name: str | None, where: Source | None) -> Lane | None:
    if name is None:
        return None
    if lane := known.get(name) or known.get(name.strip().lower()):
        return lane
    fix = f"use one of {', '.join(known)}"
    raise ConfigError(FailureKind.UNKNOWN_LANE, f"there is no lane {name!r}", where=where, fix=fix)


def _parent(config: Config, given: str | None) -> tuple[str, Source]:
    model = (config.environ.get(PARENT_VARIABLE, "") if given is None else given).strip()
    where = Source(key=PARENT_VARIABLE if given is None else "--parent-model")
    return "" if model.lower() == "inherit" else model, where


def _driver_lane(config: Config, known: dict[str, Lane]) -> Lane | None:
    driver = config.settings.workflow.agent_execution_driver
    return next((lane for lane in known.values() if driver in lane.spec.drivers), None)


def _imposed_lane(config: Config, binding: Binding, known: dict[str, Lane]) -> Lane | None:
    """Return the lane that the driver or the runtime asks for, whatever the model's family."""
    runtime = known.get(config.settings.runtime or "")
    hosts_any = runtime and runtime.takes_any_family and binding.kind != "explicit"
    return _driver_lane(config, known) or (runtime if hosts_any else None)


def _driver(config: Config, lane: Lane) -> str:
    wanted = config.settings.workflow.agent_execution_driver
    return wanted if wanted in lane.spec.drivers else lane.spec.drivers[0]


def _default_lane(config: Config, binding: Binding, known: dict[str, Lane]) -> Lane:
    if runtime := known.get(config.settings.runtime or ""):
        return runtime
    if binding.kind == "inherit":
        return known[INHERIT_LANE]
    raise ConfigError(
        FailureKind.NO_LANE,
        f"{binding.agent} uses a CLI's default model, and nothing says which CLI",
        where=binding.where,
        fix=f"set `default_lane` in modelbind.toml, or pass --lane: one of {', '.join(known)}",
    )


def _lane_for_model(
    model: str, known: dict[str, Lane], imposed: Lane | None, where: Source | None
) -> tuple[Lane, str]:
    """Return the model's lane, and its name without the routing prefix."""
    name = model.lower()
    # On an imposed lane, a vendor's prefix such as `openai/` is part of the model's name.
    routable = [spec for spec in CLIS.values() if not (imposed and spec.family)]
    prefixes = {spec.prefix: known[spec.name] for spec in routable}
    prefixes |= {prefix.lower(): lane for lane in known.values() for prefix in lane.keys.prefixes}
    if prefix := max(filter(name.startswith, prefixes), key=len, default=""):
        return prefixes[prefix], model[len(prefix) :] if prefix.endswith("/") else model
    if imposed:
        return imposed, model
    for spec in CLIS.values():
        if spec.family and re.match(spec.models, name):
            return known[spec.name], model
    _require_usable(model, model, where)
    catch_all = next(spec.prefix for spec in CLIS.values() if not spec.family)
    raise ConfigError(
        FailureKind.UNKNOWN_FAMILY,
        f"no lane takes the model {model}",
        where=where,
        fix=f"write {catch_all}{model}, or give a lane under [lanes] its prefix",
    )


def _cli_model(config: Config, lane: Lane, model: str, name: str, where: Source | None) -> str:
    _require_usable(model, name, where)
    alias = _alias(name)
    if alias is None:
        return name
    if lane.spec.family == family(alias):
        return name.lower()
    if lane.spec.family is None and alias in config.catalog.aliases:
        return config.catalog.aliases[alias]
    raise ConfigError(
        FailureKind.ALIAS_LEAK,
        f"{alias} is one of Claude's aliases, which {lane.cli_name} does not know",
        where=where,
        fix=f"write {alias} with no prefix, or name a full model id",
    )


def _require_usable(model: str, name: str, where: Source | None) -> None:
    if name.lower() in ("", "inherit") or name[0] == "-" or " " in name or not name.isprintable():
        raise ConfigError(
            FailureKind.BAD_MODEL,
            f"{model!r} is not a model name",
            where=where,
            fix="name one model, with no white space, control character or leading dash",
        )


def _alias(name: str) -> str | None:
    alias = name.lower().removesuffix("[1m]")
    return alias if alias in ALIAS_LINES else None


def _equivalents(config: Config, model: str, name: str) -> tuple[str, ...]:
    # The catalog may expand an alias to any name that the user likes.
    expanded = [] if same_model(model, name) else [name]
    return (*expanded, *equivalents_of(name, config.settings.equivalent_models))

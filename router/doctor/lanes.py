"""Examine each lane for `doctor` and `lanes`. This writes nothing, not even the probe cache."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

from attrs import frozen

from receipts.records import Failure
from router.config.loader import Config
from router.errors import ModelbindError, TryLaterError
from router.lanes.base import Host, Login, RiskySetting
from router.lanes.routing import Lane, lanes
from router.runs.confine import UNCONFINED, area_of
from router.runs.confine_cli import confine_cli
from router.runs.limits import require_usage_left, usage
from router.runs.preflight import Installed, installed
from router.runs.prepare import login_of

State = Literal["ready", "dormant", "unavailable", "throttled"]


@frozen(kw_only=True)
class Diagnosis:
    """A lane's program, or the problem with it, and its login and risky settings."""

    lane: Lane
    installed: Installed | None
    problem: Failure | None
    login: Login
    risky_settings: list[RiskySetting]
    confinement: str | None = None
    """What would confine a run, if that was asked."""


def diagnose(config: Config, *, with_confinement: bool = False) -> list[Diagnosis]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_diagnose, config, with_confinement), lanes(config).values()))


def _diagnose(config: Config, with_confinement: bool, lane: Lane) -> Diagnosis:
    host = Host(cwd=config.directory, environ={**config.environ, **lane.keys.env})
    found, problem, confinement = None, None, None
    try:
        found = installed(lane, host, write_cache=False)
        confinement = _confinement(config, lane, found, host) if with_confinement else None
    except ModelbindError as error:
        problem = error.failure
    return Diagnosis(
        lane=lane,
        confinement=confinement,
        installed=found,
        problem=problem,
        login=login_of(config, lane, config.directory),
        risky_settings=lane.spec.adapter.risky_settings(host),
    )


def _confinement(config: Config, lane: Lane, found: Installed, host: Host) -> str:
    if not config.settings.confine or config.settings.access == "full":
        return UNCONFINED
    area = area_of(config, config.directory)
    return confine_cli(config, lane, found.path, host, area, prepare=False).name


@frozen(kw_only=True)
class Readiness:
    """One entry of `modelbind lanes`: whether the lane can take work now, or why not."""

    lane: str
    adapter: str
    state: State
    reason: str | None
    probe: str
    path: str | None
    version: str | None
    prefixes: tuple[str, ...]
    max_concurrent: int | None
    usage: dict[str, float]


def readiness(config: Config) -> list[Readiness]:
    return [_readiness(config, diagnosis) for diagnosis in diagnose(config)]


def _readiness(config: Config, diagnosis: Diagnosis) -> Readiness:
    lane, installed = diagnosis.lane, diagnosis.installed
    state, reason = _state(config, diagnosis)
    built_in = (lane.spec.prefix,) if lane.name == lane.cli_name else ()
    return Readiness(
        lane=lane.name,
        adapter=lane.cli_name,
        state=state,
        reason=reason,
        probe=f"`{lane.program} --version`",
        path=installed.path if installed else None,
        version=installed.version if installed else None,
        prefixes=(*built_in, *lane.keys.prefixes),
        max_concurrent=lane.keys.max_concurrent,
        usage=usage(config, lane),
    )


def _state(config: Config, diagnosis: Diagnosis) -> tuple[State, str | None]:
    keys = diagnosis.lane.keys
    if keys.dormant:
        return "dormant", keys.dormant
    if diagnosis.problem:
        return "unavailable", diagnosis.problem.message
    if keys.key_env and not {**config.environ, **keys.env}.get(keys.key_env):
        return "unavailable", f"{keys.key_env} is not set"
    try:
        require_usage_left(config, diagnosis.lane)
    except TryLaterError as error:
        return "throttled", error.failure.message
    return "ready", None

"""What `doctor` finds out about each lane. It leaves nothing behind."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from attrs import frozen

from receipts.schema import Failure
from router.config.loader import Config
from router.dispatch.environment import login_of
from router.dispatch.preflight import Installed, installed
from router.errors import ModelbindError
from router.lanes.adapter import Hazard, Host, Login
from router.lanes.route import Lane, lanes


@frozen(kw_only=True)
class Diagnosis:
    lane: Lane
    installed: Installed | None
    problem: Failure | None
    login: Login
    hazards: list[Hazard]


def diagnose(config: Config) -> list[Diagnosis]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_diagnose, config), lanes(config).values()))


def _diagnose(config: Config, lane: Lane) -> Diagnosis:
    host = Host(cwd=config.directory, environ={**config.environ, **lane.keys.env})
    found, problem = None, None
    try:
        found = installed(lane, host, remember=False)
    except ModelbindError as error:
        problem = error.failure
    return Diagnosis(
        lane=lane,
        installed=found,
        problem=problem,
        login=login_of(config, lane, config.directory),
        hazards=lane.cli.adapter.hazards(host),
    )

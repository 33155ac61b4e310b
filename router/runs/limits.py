"""A lane's limits: how many runs it takes at once, and how much of its quota they may use."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from receipts.records import Source
from receipts.storage.liveness import ended
from receipts.storage.store import Store
from router.config.loader import Config
from router.config.locations import state_folder
from router.config.unknown_keys import suggest
from router.errors import ConfigError, FailureKind, TryLaterError
from router.lanes.routing import Lane
from router.system.files import short_hash

if TYPE_CHECKING:
    from filelock import FileLock

FRESH_SECONDS = 5 * 60
WINDOWS = ("five_hour", "seven_day")
"""How the names of usage windows begin, as in `seven_day_opus`."""
_RECEIPTS_READ = 200
_POLL_SECONDS = 0.2


@asynccontextmanager
async def capacity(
    config: Config, lane: Lane, *, wait: float = 0, on_wait: Callable[[str], None] = lambda _: None
) -> AsyncIterator[None]:
    """Hold a place on the lane, waiting up to `wait` seconds for one. Raises TryLaterError."""
    require_usage_left(config, lane)
    if lane.keys.max_concurrent is None:
        yield
        return
    full = f"the {lane.name} lane is at its cap of {lane.keys.max_concurrent} concurrent runs"
    deadline = time.monotonic() + wait
    if not (slot := _free_slot(config, lane)) and wait:
        on_wait(f"{full}; waiting")
        while not (slot := _free_slot(config, lane)) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
    if not slot:
        raise TryLaterError(
            FailureKind.LANE_BUSY,
            full,
            where=config.source("lanes", lane.name, "max_concurrent"),
            fix="run it again when one has ended, or raise the cap",
        )
    try:
        require_usage_left(config, lane)  # the run that made room may have spent the rest
        yield
    finally:
        slot.release()


def _free_slot(config: Config, lane: Lane) -> "FileLock | None":
    """Take one of the lane's lock files. The system frees it if this process dies."""
    from filelock import FileLock, Timeout

    folder = state_folder(config.environ) / "lanes"
    name = short_hash(lane.name, 12)
    for number in range(lane.keys.max_concurrent or 0):
        slot = FileLock(folder / f"{name}.{number}.lock", thread_local=False)
        with suppress(Timeout):
            slot.acquire(blocking=False)
            return slot
    return None


def usage(config: Config, lane: Lane) -> dict[str, float]:
    """The lane's latest reading of each window, if a run reported one in the last minutes."""
    readings = [
        (ended(receipt), receipt.cli.usage_windows)
        for receipt in islice(Store(config.project), _RECEIPTS_READ)
        if receipt.route and receipt.route.lane == lane.name and not receipt.rehearsal
    ]
    now = time.time()
    return {
        window: share
        for taken, windows in sorted(readings, key=lambda reading: reading[0])
        if abs(now - taken) <= FRESH_SECONDS
        for window, share in windows.items()
    }


def require_usage_left(config: Config, lane: Lane) -> None:
    """Raise TryLaterError if the lane has reached one of its `max_usage` thresholds."""
    limits = _usage_limits(config, lane)
    used = usage(config, lane) if limits else {}
    for window, (limit, source) in limits.items():
        if used.get(window, 0) >= limit:
            raise TryLaterError(
                FailureKind.USAGE_LIMIT,
                f"the {lane.name} lane has used {used[window]:.0%} of its {window} window, "
                f"and takes no new work from {limit:.0%}",
                where=source,
                fix="run it again later, or raise the threshold",
            )


def _usage_limits(config: Config, lane: Lane) -> dict[str, tuple[float, Source | None]]:
    """The thresholds by window. An unknown window is refused, since it would protect nothing."""
    limits = {}
    for name, limit in lane.keys.max_usage.items():
        source = config.source("lanes", lane.name, "max_usage", name)
        window = name.strip().lower().replace("-", "_")
        if not window.startswith(WINDOWS):
            message = f"there is no usage window named {name!r}"
            raise ConfigError(
                FailureKind.BAD_CONFIG, message, where=source, fix=suggest(name, WINDOWS)
            )
        limits[window] = limit, source
    return limits

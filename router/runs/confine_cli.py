"""Confine one run's CLI: in its own sandbox if that works here, else in the system's."""

import os
import socket
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from receipts.storage.store import write_atomically
from router.config.loader import Config
from router.config.locations import state_folder
from router.lanes.base import Host
from router.lanes.routing import Lane
from router.runs.confine import (
    HOW_TO_WIDEN,
    Confinement,
    confine,
    shut_cache,
    variables_for,
)
from router.runs.preflight import CACHE_SECONDS
from router.system.confinement import INHERITED, Area, passes_probe
from router.system.files import short_hash

REFUSED_WRITE = f"a write outside the workspace seems to have been refused; {HOW_TO_WIDEN}"


def confine_cli(
    config: Config, lane: Lane, program: str, host: Host, area: Area, *, prepare: bool = True
) -> Confinement:
    """Raises if the CLI cannot be confined. Without `prepare`, nothing is written."""
    if prepare:
        _make_folders(lane, host)
    if lane.spec.adapter.own_sandbox and _own_sandbox_works(lane, program, host, prepare):
        env = variables_for(lane.cli_name, config, prepare=prepare)
        return Confinement(name=lane.cli_name, env=env, is_the_clis=True)
    return confine(config, area, prepare=prepare)


def _make_folders(lane: Lane, host: Host) -> None:
    with suppress(OSError):
        (state_folder(host.environ) / "lanes").mkdir(parents=True, exist_ok=True)
        if lane.spec.state:
            lane.spec.state.folder(host.environ).mkdir(mode=0o700, parents=True, exist_ok=True)


def _own_sandbox_works(lane: Lane, program: str, host: Host, prepare: bool) -> bool:
    """The probe takes as long as a start of the CLI, so its result is kept."""
    own_sandbox = lane.spec.adapter.own_sandbox
    assert own_sandbox
    binary = Path(program).resolve()
    where = socket.gethostname(), os.getuid(), host.environ.get(INHERITED), host.environ.get("PATH")
    key = short_hash(f"{binary} {binary.stat().st_mtime_ns} {where}", 16)
    cached = shut_cache(host.environ) / f"sandbox-{key}"
    with suppress(OSError):
        if time.time() - cached.stat().st_mtime < CACHE_SECONDS:
            return cached.read_text() == "True"
    with tempfile.TemporaryDirectory(prefix="modelbind-", ignore_cleanup_errors=True) as home:
        moved = {lane.spec.state.variable: home} if lane.spec.state else {}
        works = passes_probe(
            partial(own_sandbox, program), {**host.environ, **moved, "TMPDIR": home}
        )
    if prepare:
        with suppress(OSError):
            write_atomically(cached, str(works))
    return works

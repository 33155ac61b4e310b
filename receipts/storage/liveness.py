"""Tells whether an unfinished run is still alive. The answer is never stored."""

import os
from datetime import UTC, datetime, timedelta
from typing import Literal

from receipts.schema import Outcome, Process, Receipt

State = Literal[Outcome, "stalled", "abandoned"]

_DEFAULT_DEADLINE = timedelta(hours=6)
_CLOCK_SLACK_S = 2  # a start time is derived from the boot time, which moves with the clock


def this_process(deadline: datetime | None = None) -> Process:
    import psutil

    started = psutil.Process().create_time()
    return Process(host=_this_host(), pid=os.getpid(), pid_started=started, deadline=deadline)


def _this_host() -> str:
    """The host's name and, on Linux, its pid namespace: containers can share a name."""
    try:
        return f"{os.uname().nodename}/{os.stat('/proc/self/ns/pid').st_ino}"  # noqa: PTH116
    except OSError:
        return os.uname().nodename


def state(receipt: Receipt) -> State:
    """The outcome; but `abandoned` if a running process is gone, and `stalled` if it is late."""
    if receipt.outcome != "running":
        return receipt.outcome
    process, now = receipt.process, datetime.now(UTC)
    if process and _is_gone(process):
        return "abandoned"
    if process and process.deadline:
        return "stalled" if now > process.deadline else "running"
    return "stalled" if now - receipt.started_at > _DEFAULT_DEADLINE else "running"


def ended(receipt: Receipt) -> float:
    """When the run ended, in epoch seconds. For an unfinished run, when it began."""
    return receipt.started_at.timestamp() + (receipt.duration_s or 0)


def _is_gone(process: Process) -> bool:
    """Whether the process is known to have ended. One on another host is never known to have."""
    import psutil

    if process.host != _this_host():
        return False
    try:
        found = psutil.Process(process.pid)
        reused = abs(found.create_time() - process.pid_started) > _CLOCK_SLACK_S
        return reused or found.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False

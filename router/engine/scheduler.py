"""Start each plan as soon as what it waits for is merged, critical path first."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from attrs import frozen

from receipts.reports.phrases import moment
from receipts.schema import Failure
from router.engine.attempt import Life, Session
from router.engine.requests import CROSS_AI
from router.engine.retry import is_worth_retrying
from router.engine.state import Job, Report, Status
from router.errors import Exit, FailureKind, ModelbindError
from router.gsd.source import settle
from router.lanes.routing import lanes

COOL_DOWN_SECONDS = 15
"""How long a lane rests when the provider names no time."""
MAX_WAITS = 2
"""How often one plan may be started again after a rate limit."""


@frozen
class Pause:
    until: float
    """Infinite when the limit outlasts `rate_limit_wait`."""
    model: str
    cause: Failure


class Scheduler:
    def __init__(self, session: Session, report: Report) -> None:
        self.session, self.report = session, report
        self.active: set[Job] = set()
        self.pauses: dict[str, Pause] = {}
        self.waits: Counter[str] = Counter()
        self.changed = asyncio.Event()
        self.caps = {name: lane.keys.max_concurrent for name, lane in lanes(session.config).items()}
        self.caps[CROSS_AI] = 1

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            if any(
                job.status == Status.READY and not job.in_place for job in self.report.everything
            ):
                group.create_task(self._try_base())
            while True:
                self.changed.clear()
                settle(self.report.everything)
                self.session.watch()
                ready = [job for job in self.report.everything if job.status == Status.READY]
                if not ready and not self.active:
                    return
                for job in sorted(ready, key=lambda job: -self.report.priority.get(job.id, 0)):
                    if self._lane_is_open(job) and self._has_room(job):
                        job.status = Status.PREPARING
                        self.active.add(job)
                        group.create_task(self._attempt(job))
                with suppress(TimeoutError):
                    # Not `wait_for`, which in Python 3.11 can swallow a cancellation.
                    async with asyncio.timeout(self._until_a_lane_opens()):
                        await self.changed.wait()

    async def _try_base(self) -> None:
        """Alongside the first agents. If it fails here, the first merge tries again and reports."""
        with suppress(ModelbindError, OSError):
            await self.session.merger.try_base(in_place=False)

    async def _attempt(self, job: Job) -> None:
        life = Life(self.session, job)
        cause = await life.live()
        job.activity, job.result = "", life.landing.gate if life.landing else None
        if cause is None:
            job.status = Status.DONE
        elif life.landing or not self._goes_again(job, life, cause):
            job.stop(_end_of(cause, started=life.receipt is not None), cause)
        else:
            job.status = Status.READY
        self.active.remove(job)
        self.changed.set()

    def _goes_again(self, job: Job, life: Life, cause: Failure) -> bool:
        bindings = self.session.bindings
        if cause.kind == FailureKind.RATE_LIMIT:
            self._pause(job, cause)
            self.waits[job.id] += 1
            return bindings.escalate(job, rate_limited=True) or self.waits[job.id] <= MAX_WAITS
        if not (life.receipt and is_worth_retrying(cause)):
            return False
        # Work from an earlier run that is still found wanting goes back to the agent.
        return not life.ran_agent or bindings.escalate(job, rate_limited=False)

    def _pause(self, job: Job, cause: Failure) -> None:
        longest = self.session.config.settings.rate_limit_wait
        wait = min(COOL_DOWN_SECONDS, longest)
        if cause.retry_at:
            wait = max(0.0, (cause.retry_at - datetime.now(UTC)).total_seconds())
        gives_up = wait > longest or not longest or self.waits[job.id] >= MAX_WAITS
        until = math.inf if gives_up else time.monotonic() + wait
        if job.lane not in self.pauses or until > self.pauses[job.lane].until:
            self.pauses[job.lane] = Pause(until, job.model, cause)
        if not gives_up:
            job.notes.append(f"rate limit: the {job.lane} lane pauses for {wait:.0f} s")

    def _lane_is_open(self, job: Job) -> bool:
        while (pause := self.pauses.get(job.lane)) and pause.until > time.monotonic():
            if self.session.bindings.is_fallback(job) and job.model != pause.model:
                break  # the config names this model for just this case
            if self.session.bindings.escalate(job, rate_limited=True):
                continue
            if pause.until == math.inf:
                when = f"after {moment(at)}" if (at := pause.cause.retry_at) else "later"
                fix = f"run the command again {when}; it resumes where it stopped"
                job.stop(Status.PAUSED, pause.cause.model_copy(update={"fix": fix}))
                self.changed.set()
            return False
        return True

    def _has_room(self, job: Job) -> bool:
        if job.in_place or any(other.in_place for other in self.active):
            return not self.active
        on_lane = sum(other.lane == job.lane for other in self.active)
        return len(self.active) < self.report.jobs and on_lane < (self.caps[job.lane] or math.inf)

    def _until_a_lane_opens(self) -> float | None:
        now = time.monotonic()
        ended = [lane for lane, pause in self.pauses.items() if pause.until <= now]
        for lane in ended:
            del self.pauses[lane]
        waits = [pause.until - now for pause in self.pauses.values() if pause.until < math.inf]
        return 0 if ended else min(waits, default=None)


def _end_of(cause: Failure, started: bool) -> Status:
    if cause.kind == FailureKind.HALTED:
        return Status.HALTED
    if cause.exit_code == Exit.TRY_LATER:
        return Status.PAUSED if started else Status.REFUSED
    return Status.FAILED

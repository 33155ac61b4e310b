"""Start each task as soon as all that it waits for is merged, the critical path first."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from attrs import evolve, frozen

from receipts.records import Failure
from receipts.reports.phrases import moment
from router.engine import red_tests
from router.engine.attempt import Attempt
from router.engine.graph import remaining_work, with_readiness
from router.engine.retry import Decision, Situation, next_step
from router.engine.session import Session
from router.engine.task import QUEUED, Status, TaskKind, TaskState
from router.errors import FailureKind
from router.lanes.routing import lanes


@frozen
class _Pause:
    """A lane takes no work, because one of its models met a rate limit."""

    until: float
    """On the monotonic clock; infinite if the lane is closed for this run."""
    model: str
    cause: Failure


class Scheduler:
    def __init__(self, session: Session, jobs: int) -> None:
        self.session, self.board, self.jobs = session, session.board, jobs
        self.active: set[str] = set()
        self.attempts: dict[str, Attempt] = {}
        """The latest at each task."""
        self.pauses: dict[str, _Pause] = {}
        self.rate_limits_met: Counter[str] = Counter()
        self.changed = asyncio.Event()
        self.caps = {name: lane.keys.max_concurrent for name, lane in lanes(session.config).items()}

    async def run(self, kind: TaskKind) -> None:
        """Returns when no task of this kind is running and none can start."""
        try:
            await self._start_tasks(kind)
        finally:
            self._fail_held_tasks()
        self._ready(kind)

    async def _start_tasks(self, kind: TaskKind) -> None:
        priority = remaining_work([state for state in self.board.tasks if state.status in QUEUED])
        async with asyncio.TaskGroup() as group:
            while (ready := self._ready(kind)) or self.active:
                self.changed.clear()
                self._drop_expired_pauses()
                for state in sorted(ready, key=lambda state: -priority[state.id]):
                    state = self._reroute_if_paused(state)
                    if not self._pause_for(state) and self._has_room(state):
                        self.board.move(state.id, Status.PREPARING)
                        self.active.add(state.id)
                        group.create_task(self._attempt(state.id))
                with suppress(TimeoutError):
                    # Not `wait_for`, which in Python 3.11 can swallow a cancellation.
                    async with asyncio.timeout(self._seconds_until_a_lane_opens()):
                        await self.changed.wait()

    def _ready(self, kind: TaskKind) -> list[TaskState]:
        """Bring the queued tasks up to date, and return those that can start."""
        for state in with_readiness(self.board.tasks):
            if state.status != self.board[state.id].status:
                self.board.put(state)
        return [s for s in self.board.tasks if s.status == Status.READY and s.task.kind is kind]

    def _fail_held_tasks(self) -> None:
        states, receipts = self.board.tasks, self.session.receipts
        for state in (state for state in states if state.status == Status.HELD):
            group = [state.id, *red_tests.held_with(states, state.id)]
            awaited = red_tests.still_to_come(states, group)
            awaited += [
                name for name in state.waits_for if self.board[name].status == Status.FAILED
            ]
            failure = red_tests.never_green(awaited, self.session.source.terms.task)
            with suppress(OSError):  # the next run closes it
                receipts.fail(receipt := state.receipts[-1], failure)
                self.board.add_receipt(state.id, receipt)
            self.board.put(self.board[state.id].stopped(Status.BLOCKED, failure))

    async def _attempt(self, task_id: str) -> None:
        attempt = self.attempts[task_id] = Attempt(self.session, task_id)
        if failure := await attempt.run():
            self._follow_failure(self.board[task_id], attempt, failure)
        for name, merge in attempt.brought_along.items():
            if failure := await Attempt(self.session, name).finish(merge):
                self.board.put(self.board[name].stopped(Status.FAILED, failure))
        for name, fault in attempt.found_at_fault.items():
            failure = await self.attempts[name].reject(fault)
            self._follow_failure(self.board[name], self.attempts[name], failure)
        self.active.remove(task_id)
        self.changed.set()

    def _follow_failure(self, state: TaskState, attempt: Attempt, failure: Failure) -> None:
        rate_limited = failure.kind == FailureKind.RATE_LIMIT
        escalated = self.session.binder.escalated(state, rate_limited=rate_limited)
        situation = Situation(
            has_receipt=attempt.receipt is not None,
            ran_agent=attempt.ran_agent,
            merged=attempt.merge is not None,
            can_escalate=escalated is not None,
            rate_limits_met=self.rate_limits_met[state.id],
            longest_wait=self.session.config.settings.rate_limit_wait,
            now=datetime.now(UTC),
        )
        step = next_step(failure, situation)
        match step.decision:
            case Decision.ESCALATE if escalated:
                self._escalate(escalated, "a rate limit" if rate_limited else "a failure")
            case Decision.REPAIR | Decision.WAIT:
                self.board.move(state.id, Status.READY)
            case _:
                self.board.put(evolve(state, detail="").stopped(step.status, failure))
        if step.pause is not None:
            self._pause_lane(state, failure, step.pause)

    def _escalate(self, state: TaskState, after: str) -> None:
        self.board.put(evolve(state, status=Status.READY, detail=""))
        note = f"after {after}, dynamic_routing moves it to {state.lane}, {state.model}"
        self.board.note(state.id, note)

    def _postpone(self, state: TaskState, rate_limit: Failure) -> None:
        """Stop a task whose lane is closed for this run."""
        when = f"after {moment(rate_limit.retry_at)}" if rate_limit.retry_at else "later"
        fix = f"run the command again {when}; it resumes where it stopped"
        self.board.put(state.stopped(Status.PAUSED, rate_limit.model_copy(update={"fix": fix})))
        self.changed.set()

    def _pause_lane(self, state: TaskState, cause: Failure, seconds: float) -> None:
        self.rate_limits_met[state.id] += 1
        until = time.monotonic() + seconds
        if state.lane not in self.pauses or until > self.pauses[state.lane].until:
            self.pauses[state.lane] = _Pause(until, state.model, cause)
        if seconds < math.inf:
            note = f"rate limit: the {state.lane} lane pauses for {seconds:.0f} s"
            self.board.note(state.id, note)

    def _pause_for(self, state: TaskState) -> _Pause | None:
        """The pause that keeps this task from starting, if any."""
        pause = self.pauses.get(state.lane)
        if pause and state.model != pause.model and self.session.binder.is_fallback(state):
            return None  # the config names this model for just this case
        return pause

    def _reroute_if_paused(self, state: TaskState) -> TaskState:
        """Move a task from a paused lane to a fallback. With none, a closed lane stops it."""
        while pause := self._pause_for(state):
            if not (fallback := self.session.binder.escalated(state, rate_limited=True)):
                if pause.until == math.inf:
                    self._postpone(state, pause.cause)
                break
            self._escalate(fallback, "a rate limit")
            state = self.board[state.id]
        return state

    def _has_room(self, state: TaskState) -> bool:
        active = [self.board[task_id] for task_id in self.active]
        if state.in_place or any(other.in_place for other in active):
            return not active
        cap = 1 if state.is_external else self.caps[state.lane] or math.inf
        return len(active) < self.jobs and sum(other.lane == state.lane for other in active) < cap

    def _drop_expired_pauses(self) -> None:
        now = time.monotonic()
        self.pauses = {lane: pause for lane, pause in self.pauses.items() if pause.until > now}

    def _seconds_until_a_lane_opens(self) -> float | None:
        ends = [pause.until for pause in self.pauses.values() if pause.until < math.inf]
        return min(ends) - time.monotonic() if ends else None

"""One attempt at a plan, as a state machine.

    preparing -> running -> collecting -> reviewing -> merging -> recording -> cleaning -> done
        |                      ^
        +----------------------+  when an earlier run's agent had already finished

Every step can be repeated, so a run that is killed in any of them resumes. A failure before the
merge leaves the plan's branch where it is.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from attrs import define, evolve

from receipts.schema import Failure, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import new_id, short_id
from router.config.loader import Config
from router.engine.records import UNJUDGED, Ledger
from router.engine.requests import Bindings
from router.engine.retry import is_forbidden, is_judged_again, is_tainted, with_way_on
from router.engine.review import review_plan, review_verification
from router.engine.shell import blocking
from router.engine.state import Job, Status
from router.engine.workspace.build_and_test import set_up
from router.engine.workspace.checkout import Checkout
from router.engine.workspace.choose import checkout_for
from router.engine.workspace.in_place import InPlace
from router.engine.workspace.integration import Integration, Landing
from router.engine.workspace.merger import Merger
from router.engine.workspace.toolchain import activated, toolchain
from router.engine.workspace.worktree import Worktree
from router.errors import Exit, FailureKind, ModelbindError
from router.events import Activity, Notice, ToolStarted
from router.gsd.cross_ai import run_cross_ai
from router.gsd.plans import VERIFICATION
from router.gsd.prompts import retry_text
from router.runs.prepare import draft_receipt
from router.runs.runner import run


@define(kw_only=True)
class Session:
    """What all the plans of a run share."""

    config: Config
    bindings: Bindings
    integration: Integration
    merger: Merger
    ledger: Ledger
    watch: Callable[[], None]
    last: dict[str, Receipt]
    """For each plan, the receipt of the last agent that worked on its branch."""


class StoppedError(Exception):
    """The agent's run failed, and its receipt already says how."""


class Life:
    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self.checkout: Checkout = checkout_for(
            session.config, session.integration, job.plan, job.in_place
        )
        self.receipt: Receipt | None = None
        self.landing: Landing | None = None
        self.verdict: str | None = None
        self.retry = ""
        self.ran_agent = False
        self.steps: dict[Status, Callable[[], Awaitable[Status]]] = {
            Status.PREPARING: self._prepare,
            Status.RUNNING: self._run,
            Status.COLLECTING: self._collect,
            Status.REVIEWING: self._review,
            Status.MERGING: self._merge,
            Status.RECORDING: self._record,
            Status.CLEANING: self._clean,
        }

    async def live(self, state: Status = Status.PREPARING) -> Failure | None:
        """Take the steps from `state` to the end. Returns the failure that stopped them."""
        try:
            while state != Status.DONE:
                self._show(state)
                state = await self.steps[state]()
        except asyncio.CancelledError:
            await self._put_down(UNJUDGED)
            self._show(Status.INTERRUPTED)
            raise
        except StoppedError:
            assert self.receipt and self.receipt.failure
            return await self._put_down(self.receipt.failure)
        except ModelbindError as error:
            return await self._put_down(error.failure)
        except OSError as error:
            return await self._put_down(
                Failure(kind=FailureKind.IO, message=str(error), exit_code=1)
            )
        return None

    async def _prepare(self) -> Status:
        job, checkout = self.job, self.checkout
        last = self.session.last.get(job.id)
        has_work = await blocking(self._keep_or_drop_earlier_work, last)
        if isinstance(checkout, InPlace) and job.id != VERIFICATION:
            await blocking(checkout.stow_submodules)
            await self.session.merger.try_base(in_place=True)
        if await blocking(checkout.enter):
            assert isinstance(checkout, Worktree)
            await self._set_up(checkout)
        if not has_work:
            return Status.RUNNING
        config, proof = self.session.config, self.session.bindings.options.proof
        if last and not job.receipts and is_judged_again(config, proof, job.plan, last):
            if job.in_place:
                await blocking(checkout.catch_up)
            last.notes.append("judged again by a later run, with any changes made to its branch")
            self.session.ledger.renew(last, job.plan)
            self._adopt(last)
            return Status.COLLECTING
        behind = None if await blocking(self._catch_up) else self.session.integration.branch
        self.retry = retry_text(last.failure if last else None, behind)
        return Status.RUNNING

    async def _run(self) -> Status:
        session, job, checkout = self.session, self.job, self.checkout
        record = session.ledger.record_for(job.plan, checkout.branch)
        request = evolve(session.bindings.request(job, self.retry), phase=record, run_id=new_id())
        config = session.config
        if not job.in_place:
            config = evolve(config, environ=activated(config.environ, checkout.tree.project))
        self.ran_agent, job.begun = True, draft_receipt(request)
        session.watch()
        try:
            if job.cross_ai:
                receipt = await run_cross_ai(config, request, job.plan)
            else:
                receipt = (await run(config, request, self._on_activity)).receipt
        except asyncio.CancelledError:
            job.receipts += filter(None, [session.ledger.get(request.run_id or "")])
            raise
        if self.retry and (earlier := session.last.get(job.id)):
            receipt.notes.append(f"goes on from the work of run {short_id(earlier.id)}")
        self._adopt(receipt)
        if receipt.outcome != "refused":
            session.last[job.id] = receipt
        if receipt.failure:
            raise StoppedError
        return Status.COLLECTING

    async def _collect(self) -> Status:
        self._note(await blocking(self.checkout.collect))
        return Status.REVIEWING

    async def _review(self) -> Status:
        receipt, ledger = self.receipt, self.session.ledger
        assert receipt and receipt.phase
        if self.job.id == VERIFICATION:
            self.verdict = review_verification(self.checkout, receipt)
            return Status.MERGING
        merged_as, notes = await blocking(review_plan, self.session.config, self.checkout)
        self._note(notes)
        receipt.phase.summary_file, receipt.phase.plan_sha256 = merged_as.output, merged_as.sha256
        # Before the merge, so that a store which cannot be written stops it.
        await blocking(ledger.save, receipt)
        return Status.MERGING

    async def _merge(self) -> Status:
        assert self.receipt
        self._show(Status.MERGING, "waiting for its turn")
        self.landing = await self.session.merger.land(
            self.checkout,
            self.job.in_place,
            self.receipt.id,
            self.verdict,
            lambda: self._show(Status.MERGING, "build and tests"),
        )
        return Status.RECORDING

    async def _record(self) -> Status:
        assert self.landing
        await blocking(self.checkout.leave)
        self._note(await blocking(self.checkout.hand_over, self.landing))
        if self.receipt:
            await blocking(self.session.ledger.succeed, self.receipt, self.landing)
        return Status.CLEANING

    async def _clean(self) -> Status:
        await blocking(self.checkout.discard_if_merged)
        return Status.DONE

    def _keep_or_drop_earlier_work(self, last: Receipt | None) -> bool:
        checkout = self.checkout
        if not checkout.exists():
            checkout.drop_taint()
            return False
        checkout.require_unclaimed()
        if self.job.id == VERIFICATION:
            checkout.discard()
            return False
        is_unfit = last and (is_tainted(last) or is_forbidden(self.session.config, last))
        if receipt_id := last.id if last and is_unfit else checkout.tainted_by():
            kept = checkout.set_aside(f"{self.job.id}-{short_id(receipt_id)}")
            self._note([f"starts afresh; a wrong, unproven or forbidden model's work is on {kept}"])
            return False
        return True

    async def _set_up(self, checkout: Worktree) -> None:
        step = toolchain(self.session.config, checkout.tree.project).get("setup")
        if step:
            self._show(Status.PREPARING, step.command)
            ended = await set_up(self.session.config, checkout.tree, step)
            if ended.code != 0 and not step.detected:
                raise ModelbindError(
                    FailureKind.SETUP,
                    f"`{step.command}` {ended}",
                    where=self.session.config.source("worktree", "setup"),
                    fix="correct worktree.setup, and run the command again",
                )
            if ended.code != 0:  # only a guess, and the plan may be what repairs it
                self._note([f"the inferred set-up failed: `{step.command}` {ended}"])
        await blocking(checkout.mark_ready, step is not None)

    def _catch_up(self) -> bool:
        try:
            self._note(self.checkout.collect())
        except ModelbindError:
            return False
        return self.checkout.catch_up()

    async def _put_down(self, cause: Failure) -> Failure:
        """Keep the work, give the checkout back, and close the receipt."""
        receipt, checkout = self.receipt, self.checkout
        if receipt and is_tainted(receipt):
            with suppress(OSError):
                checkout.taint(receipt.id)
        if self.job.status == Status.RUNNING:
            with suppress(ModelbindError, OSError):
                self._note(await blocking(checkout.collect))
        if self.landing:
            message = f"it is merged, but not yet recorded: {cause.message}"
            cause = cause.model_copy(update={"message": message, "fix": "run the command again"})
        elif receipt:
            cause = with_way_on(cause, checkout, self.job.in_place)
        if receipt and receipt.phase and not self.landing:
            receipt.phase.gate = "failed" if cause.kind == FailureKind.GATE else None
            receipt.failure = cause
            if receipt.outcome == "running":
                interrupted = cause.exit_code == Exit.INTERRUPTED
                receipt.outcome = "interrupted" if interrupted else "failed"
            with suppress(OSError):  # the next run closes it
                await blocking(self.session.ledger.save, receipt)
        try:
            await blocking(checkout.leave)
        except (ModelbindError, OSError) as error:
            self._note([f"its checkout could not be put back: {error}"])
        if isinstance(checkout, InPlace) and checkout.parked.is_dir():
            self._note([f"until it is merged, its summary is under {checkout.parked}"])
        return cause

    def _adopt(self, receipt: Receipt) -> None:
        if not self.ran_agent:
            receipt.outcome, receipt.failure = "running", None
            receipt.process = this_process()
        self.receipt = receipt
        self.job.receipts.append(receipt)

    def _note(self, notes: list[str]) -> None:
        for note in notes:
            if note not in self.job.notes:
                self.job.notes.append(note)
            if self.receipt and note not in self.receipt.notes:
                self.receipt.notes.append(note)

    def _on_activity(self, activity: Activity) -> None:
        if isinstance(activity, Notice):
            self._note([activity.text])
        self._show(
            Status.RUNNING,
            activity.text if isinstance(activity, ToolStarted) else self.job.activity,
        )

    def _show(self, status: Status, activity: str = "") -> None:
        self.job.status, self.job.activity = status, activity
        self.session.watch()

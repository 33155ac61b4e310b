"""One run, from request to stored receipt. Every effect is undone by one exit stack."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta

from attrs import define, evolve

from receipts.liveness import this_process
from receipts.schema import Failure, Git, Receipt
from receipts.store import Store
from receipts.verdict import judge
from router.config.loader import Config
from router.dispatch import cost, git
from router.dispatch.attachment import Attachment
from router.dispatch.capacity import capacity
from router.dispatch.joining import attaching
from router.dispatch.outcome import copy_evidence, failure_of, fit_to_store, settle, wrong_model
from router.dispatch.preflight import preflight
from router.dispatch.prepare import Prepared, draft, prepare, record
from router.dispatch.request import Request, Run
from router.dispatch.sandbox import sandbox
from router.dispatch.scratch import lay_out, private_folder
from router.dispatch.scrub import shown
from router.dispatch.supervise import Limits, Supervisor
from router.dispatch.transcript import transcript
from router.errors import ModelbindError
from router.lanes.adapter import Activity, Reader, Stream
from router.lanes.failures import failure
from router.lanes.nesting import require_a_way_out, with_cause

Watch = Callable[[Activity], None]
# Past its time-out and this much, a run that has not ended counts as stalled.
WIND_DOWN = timedelta(minutes=5)


async def run(config: Config, request: Request, watch: Watch | None = None) -> Run:
    """A refusal or failure is in the receipt. A cancellation is stored, then passed on."""
    receipt, started = draft(request), time.monotonic()
    dispatch = _Dispatch(config, request, receipt, watch or (lambda activity: None))
    found: Failure | None = failure("system", "modelbind itself failed")
    try:
        found = await dispatch.perform()
    except ModelbindError as error:
        found = error.failure
    except OSError as error:
        found = failure("system", str(error))
    except asyncio.CancelledError:
        found = failure("interrupted")
        raise
    finally:
        receipt.duration_s = round(time.monotonic() - started, 3)
        settle(receipt, found and with_cause(found, config.environ))
        try:
            dispatch.save()
        except OSError as error:  # the caller still gets the answer, and the graver failure
            settle(receipt, receipt.failure or failure("system", f"no receipt is stored: {error}"))
    return Run(receipt, dispatch.reader.seen.answer if dispatch.reader else "")


@define
class _Dispatch:
    config: Config
    request: Request
    receipt: Receipt
    watch: Watch
    reader: Reader | None = None

    @property
    def limits(self) -> Limits:
        return Limits(
            total=self.request.timeout or self.config.settings.timeout,
            idle=self.request.idle_timeout or self.config.settings.idle_timeout,
        )

    def notify(self, text: str) -> None:
        self.watch(Activity("notice", text))

    def save(self) -> None:
        Store(self.config.project).save(judge(self.receipt), self.config.environ)

    async def perform(self) -> Failure | None:
        request, receipt, unsandboxed = self.request, self.receipt, self.config
        async with AsyncExitStack() as stack:
            if request.sandbox:
                environ = stack.enter_context(sandbox(self.config.environ))
                self.config = evolve(self.config, environ=environ)
            config = self.config
            prepared = prepare(config, request, receipt)
            require_a_way_out(config.environ)
            installed = await asyncio.to_thread(preflight, config, prepared)
            receipt.cli.version = installed.version
            prepared = evolve(prepared, launch=evolve(prepared.launch, features=installed.flags))
            queue = self.limits.total if request.phase else 0  # a plan waits for its turn
            await stack.enter_async_context(
                capacity(unsandboxed, prepared.route.via, wait=queue, on_wait=self.notify)
            )
            stack.enter_context(private_folder(prepared.launch.scratch))
            return await self._supervise(stack, prepared, installed.path)

    async def _supervise(
        self, stack: AsyncExitStack, prepared: Prepared, program: str
    ) -> Failure | None:
        config, request, receipt, launch = self.config, self.request, self.receipt, prepared.launch
        reader = self.reader = prepared.route.adapter.reader(launch)
        attachments: list[Attachment] = []
        # Renamed, since a file's value and the environment's can differ and both be secret.
        in_files = {f"FILE_{name}": value for name, value in prepared.command.secrets.items()}
        secrets = {**config.environ, **in_files}
        transcribe = stack.enter_context(transcript(request.transcript, secrets))

        def on_line(stream: Stream, line: str) -> None:
            transcribe(line)
            reports = len(reader.seen.reports)
            # What a CLI says while it is being stopped is about that, and would mislead.
            if (activity := reader.feed(stream, line)) and not supervisor.failure:
                self.watch(shown(activity, launch.prompt, secrets))
            for attachment in attachments:
                attachment.notice(reader.seen)
            if len(reader.seen.reports) > reports:
                copy_evidence(reader.seen, receipt)
                if wrong := wrong_model(config, receipt):
                    abort(wrong)

        def abort(reason: Failure) -> None:
            if not supervisor.failure:
                supervisor.abort(reason)
                with suppress(OSError):  # now, so that a kill cannot lose the sign of a wrong model
                    self.save()

        supervisor = Supervisor(reader.seen, on_line)
        for joining in attaching(config, request, prepared, receipt, abort):
            attachments.append(await stack.enter_async_context(joining))
            launch = attachments[-1].extend(launch)
        command = prepared.route.adapter.command(launch)
        record(command, receipt)
        lay_out(command)

        deadline = datetime.now(UTC) + timedelta(seconds=self.limits.total) + WIND_DOWN
        receipt.process = this_process(deadline)
        receipt.git = Git(before=git.head(launch.cwd, config.environ))
        self.save()
        for note in receipt.notes:
            self.notify(note)
        prices = asyncio.get_running_loop().run_in_executor(None, cost.preload)
        try:
            await supervisor.run(program, command, launch, receipt.id, self.limits)
        finally:
            receipt.layers.command.evidence.started = supervisor.started
            receipt.cli.exit_code = supervisor.exit_code
            receipt.git.after = git.head(launch.cwd, config.environ)
            copy_evidence(reader.seen, receipt)
            wanting = [attachment.conclude(receipt) for attachment in attachments]
            await prices
            receipt.cost = cost.estimate(receipt)
        ended = supervisor.failure or failure_of(reader, receipt)
        found = wrong_model(config, receipt) or ended or next(filter(None, wanting), None)
        return found and fit_to_store(found, prepared, secrets)

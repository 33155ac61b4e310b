"""One run, from request to stored receipt. Every effect is undone by one exit stack."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import define, evolve, field

from receipts.proof import assess
from receipts.redaction.redact import Redactor
from receipts.schema import Failure, Git, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import Store
from router.config.loader import Config
from router.errors import FailureKind, ModelbindError, failure
from router.events import Activity, Notice
from router.lanes.base import Command, Launch, Reader, Stream
from router.lanes.nested_run import require_network_access, with_cause
from router.runs import cost
from router.runs.attachments.base import Abort, Attachment
from router.runs.attachments.choose import attaching
from router.runs.attachments.temp_home import root_of, temp_home
from router.runs.limits import capacity
from router.runs.outcome import copy_evidence, failure_of, fit_to_store, settle, shown, wrong_model
from router.runs.preflight import Installed, preflight
from router.runs.prepare import Prepared, draft_receipt, prepare, record
from router.runs.request import Request, Run
from router.runs.scratch import lay_out, private_folder
from router.runs.supervisor import Limits, Supervisor
from router.system import git
from router.system.watchdog import watchdog

Watch = Callable[[Activity], None]


@define(kw_only=True)
class Listener:
    config: Config
    receipt: Receipt
    reader: Reader
    prompt: str
    secrets: Mapping[str, str]
    transcribe: Callable[[str], object]
    watch: Watch | None
    abort: Abort
    attachments: list[Attachment] = field(factory=list)

    def hear(self, stream: Stream, line: str) -> None:
        state = self.reader.state
        known_models = len(state.reports)
        self.transcribe(line)
        if (activity := self.reader.feed(stream, line)) and self.watch:
            self.watch(shown(activity, self.prompt, self.secrets))
        for attachment in self.attachments:
            attachment.notice(state)
        if len(state.reports) > known_models:
            copy_evidence(state, self.receipt)
            if wrong := wrong_model(self.config, self.receipt):
                self.abort(wrong)


# Past its time-out and this much, a run that has not ended counts as stalled.
WIND_DOWN = timedelta(minutes=5)


async def run(config: Config, request: Request, watch: Watch | None = None) -> Run:
    """A refusal or failure is in the receipt. A cancellation is stored, then passed on."""
    receipt, started = draft_receipt(request), time.monotonic()
    dispatch = _Dispatch(config, request, receipt, watch)
    found: Failure | None = failure(FailureKind.SYSTEM, "modelbind itself failed")
    try:
        async with dispatch.stack:
            found = await dispatch.perform()
    except ModelbindError as error:
        found = error.failure
    except OSError as error:
        found = failure(FailureKind.SYSTEM, str(error))
    except asyncio.CancelledError:
        found = failure(FailureKind.INTERRUPTED)
        raise
    finally:
        receipt.duration_s = round(time.monotonic() - started, 3)
        settle(receipt, found and with_cause(found, config.environ))
        try:
            dispatch.save()
        except OSError as error:  # the caller still gets the answer, and the graver failure
            settle(
                receipt,
                receipt.failure or failure(FailureKind.SYSTEM, f"no receipt is stored: {error}"),
            )
    return Run(receipt, dispatch.answer)


class _Dispatch:
    listener: Listener
    supervisor: Supervisor

    def __init__(
        self, config: Config, request: Request, receipt: Receipt, watch: Watch | None
    ) -> None:
        self.config, self.request, self.receipt, self.watch = config, request, receipt, watch
        self.stack = AsyncExitStack()
        self.answer = ""

    async def perform(self) -> Failure | None:
        prepared, installed = await self._admit()
        self._listen(prepared)
        launch = evolve(await self._attach(prepared), features=installed.flags)
        command = prepared.route.adapter.command(launch)
        record(command, self.receipt)
        lay_out(command)
        found = await self._supervise(installed.path, command, launch)
        return found and fit_to_store(found, prepared, self.listener.secrets)

    def save(self) -> None:
        Store(self.config.project).save(assess(self.receipt), self.config.environ)

    async def _admit(self) -> tuple[Prepared, Installed]:
        """All that can refuse the run."""
        unsandboxed = self.config
        if self.request.sandbox:
            environ = self.stack.enter_context(temp_home(self.config.environ))
            self.config = evolve(self.config, environ=environ)
        prepared = prepare(self.config, self.request, self.receipt)
        require_network_access(self.config.environ)
        installed = await asyncio.to_thread(preflight, self.config, prepared)
        self.receipt.cli.version = installed.version
        queue = self._limits.total if self.request.phase else 0  # a plan waits for its turn
        await self.stack.enter_async_context(
            capacity(unsandboxed, prepared.route.via, wait=queue, on_wait=self._notify)
        )
        return prepared, installed

    def _listen(self, prepared: Prepared) -> None:
        # Renamed, since a file's value and the environment's can differ and both be secret.
        in_files = {f"FILE_{name}": value for name, value in prepared.command.secrets.items()}
        secrets = {**self.config.environ, **in_files}
        self.listener = Listener(
            config=self.config,
            receipt=self.receipt,
            reader=prepared.route.adapter.reader(prepared.launch),
            prompt=prepared.launch.prompt,
            secrets=secrets,
            transcribe=self.stack.enter_context(transcript(self.request.transcript, secrets)),
            watch=self.watch,
            abort=self._abort,
        )
        on_start = self.stack.enter_context(
            watchdog(self.receipt.id, *self._folders(prepared.launch))
        )
        self.supervisor = Supervisor(self.listener.reader.state, self.listener.hear, on_start)

    def _folders(self, launch: Launch) -> list[Path]:
        """Those that last only as long as the run."""
        return [launch.scratch, *([root_of(self.config.environ)] if self.request.sandbox else [])]

    async def _attach(self, prepared: Prepared) -> Launch:
        launch = prepared.launch
        self.stack.enter_context(private_folder(launch.scratch))
        for joining in attaching(self.config, self.request, prepared, self.receipt, self._abort):
            attachment = await self.stack.enter_async_context(joining)
            self.listener.attachments.append(attachment)
            launch = attachment.extend(launch)
        return launch

    async def _supervise(self, program: str, command: Command, launch: Launch) -> Failure | None:
        receipt, supervisor, reader = self.receipt, self.supervisor, self.listener.reader
        deadline = datetime.now(UTC) + timedelta(seconds=self._limits.total) + WIND_DOWN
        receipt.process = this_process(deadline)
        receipt.git = Git(before=git.head(launch.cwd, self.config.environ))
        self.save()
        for note in receipt.notes:
            self._notify(note)
        try:
            await supervisor.run(program, command, launch, receipt.id, self._limits)
        finally:
            # A model can send half of an emoji, which no encoding has.
            self.answer = reader.state.answer.encode(errors="replace").decode()
            receipt.layers.command.evidence.started = supervisor.started
            receipt.cli.exit_code = supervisor.exit_code
            receipt.git.after = git.head(launch.cwd, self.config.environ)
            copy_evidence(reader.state, receipt)
            wanting = [attachment.conclude(receipt) for attachment in self.listener.attachments]
            receipt.cost = cost.estimate(receipt)
        ended = supervisor.failure or failure_of(reader, receipt)
        return wrong_model(self.config, receipt) or ended or next(filter(None, wanting), None)

    def _abort(self, reason: Failure) -> None:
        if self.supervisor.failure:
            return
        self.supervisor.abort(reason)
        self.listener.watch = None  # what a CLI says while it is being stopped would mislead
        with suppress(OSError):  # now, so that a kill cannot lose the sign of a wrong model
            self.save()

    def _notify(self, text: str) -> None:
        if self.watch:
            self.watch(Notice(text))

    @property
    def _limits(self) -> Limits:
        return Limits(
            total=self.request.timeout or self.config.settings.timeout,
            idle=self.request.idle_timeout or self.config.settings.idle_timeout,
        )


@contextmanager
def transcript(
    name: str | Path | None, environ: Mapping[str, str]
) -> Iterator[Callable[[str], object]]:
    """Yields the function that takes each line."""
    if name is None:
        yield lambda line: None
        return
    path, redactor = Path(name), Redactor(environ)
    with path.open("w", encoding="utf-8") as file:
        if path.is_file():  # and not a terminal or a pipe
            path.chmod(0o600)
        try:
            yield lambda line: file.write(redactor.feed(f"{line}\n"))
        finally:
            file.write(redactor.flush())

"""Carry out one run, from its request to its stored receipt."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import Factory, define, evolve

from receipts.proof import assess
from receipts.redaction.redact import Redactor
from receipts.schema import Failure, Git, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import Store
from router.config.loader import Config
from router.errors import FailureKind, ModelbindError, failure
from router.events import ModelSeen, Notice, RunFinished, RunStarted, Watch, ignore
from router.lanes.base import Launch, Reader, Stream
from router.lanes.nested_run import require_network_access, with_cause
from router.runs import cost, outcome
from router.runs.attachments.base import Attachment
from router.runs.attachments.choose import attaching
from router.runs.attachments.temp_home import root_of, temp_home
from router.runs.limits import capacity
from router.runs.preflight import Installed, preflight
from router.runs.prepare import Prepared, draft_receipt, prepare, record
from router.runs.request import Request, Run
from router.runs.scratch import lay_out, private_folder
from router.runs.supervisor import Supervisor, TimeLimits
from router.system import git
from router.system.processes import Child
from router.system.signals import in_thread
from router.system.watchdog import watchdog

# A run that has not ended this long after its time-out counts as stalled.
WIND_DOWN = timedelta(minutes=5)


async def run(config: Config, request: Request, watch: Watch = ignore) -> Run:
    """Run one agent. A refusal or failure is in the receipt, and is not raised."""
    with recording(config, request, watch) as receipt:
        listener = _Listener(config, receipt, request.prompt, watch)
        # Every effect of the run is undone by this one stack.
        async with AsyncExitStack() as stack:
            receipt.failure = await _perform(config, request, listener, stack)
    return Run(receipt, listener.answer)


@contextmanager
def recording(config: Config, request: Request, watch: Watch) -> Iterator[Receipt]:
    """Yield a run's receipt, then give it its outcome and store it, however the block ends.

    The block sets `receipt.failure`, or raises. A cancellation is stored and then passed on.
    """
    receipt, started = draft_receipt(request), time.monotonic()
    watch(RunStarted(receipt.model_copy(deep=True)))
    try:
        yield receipt
    except ModelbindError as error:
        receipt.failure = error.failure
    except OSError as error:
        receipt.failure = receipt.failure or failure(FailureKind.SYSTEM, str(error))
    except asyncio.CancelledError:
        receipt.failure = receipt.failure or failure(FailureKind.INTERRUPTED)
        raise
    except BaseException:
        receipt.failure = receipt.failure or failure(FailureKind.SYSTEM, "modelbind itself failed")
        raise
    finally:
        receipt.duration_s = round(time.monotonic() - started, 3)
        receipt.failure = receipt.failure and with_cause(receipt.failure, config.environ)
        if receipt.outcome == "running" and (receipt.failure or not request.judged_later):
            receipt.outcome = outcome.outcome_of(receipt)
        try:
            save(config, receipt)
        except OSError as error:  # the caller still gets the answer, and the graver failure
            if not receipt.failure:
                receipt.outcome = "failed"
                receipt.failure = failure(FailureKind.SYSTEM, f"no receipt is stored: {error}")
        watch(RunFinished(receipt.model_copy(deep=True)))


def save(config: Config, receipt: Receipt) -> None:
    """Work out the receipt's proof from its evidence, and store it."""
    Store(config.project).save(assess(receipt), config.environ)


@define
class _Listener:
    """Takes in what happens during a run, tells `watch` of it, and ends the run if it must."""

    config: Config
    receipt: Receipt
    prompt: str
    watch: Watch
    secrets: Mapping[str, str] = Factory(dict)
    attachments: list[Attachment] = Factory(list)
    aborted: asyncio.Future[Failure] = Factory(asyncio.Future)
    answer: str = ""

    def notify(self, text: str) -> None:
        self.watch(Notice(text))

    def abort(self, reason: Failure) -> None:
        """End the run with this failure. The first call wins."""
        if not self.aborted.done():
            self.aborted.set_result(reason)
            with suppress(OSError):  # at once, so that a kill cannot lose the sign of a wrong model
                save(self.config, self.receipt)

    def read_line(self, reader: Reader, stream: Stream, line: str) -> None:
        state, known = reader.state, len(reader.state.reports)
        activity = reader.feed(stream, line)
        if activity and not self.aborted.done():  # what a CLI says as it is stopped would mislead
            self.watch(outcome.fit_to_show(activity, self.prompt, self.secrets))
        for attachment in self.attachments:
            attachment.notice(state)
        if new_models := state.reports[known:]:
            outcome.copy_evidence(state, self.receipt)
            if wrong := outcome.wrong_model(self.config, self.receipt):
                self.abort(wrong)
            for reported in new_models:
                self.watch(ModelSeen(reported.model, reported.call_class))


async def _perform(
    config: Config, request: Request, listener: _Listener, stack: AsyncExitStack
) -> Failure | None:
    receipt, real_config = listener.receipt, config
    limits = TimeLimits(
        total=request.timeout or config.settings.timeout,
        idle=request.idle_timeout or config.settings.idle_timeout,
    )
    temporary: list[Path] = []
    if request.sandbox:
        config = evolve(config, environ=stack.enter_context(temp_home(config.environ)))
        temporary.append(root_of(config.environ))

    # All that can refuse the run.
    prepared = prepare(config, request, receipt)
    require_network_access(config.environ)
    installed = await in_thread(preflight, config, prepared)
    receipt.cli.version = installed.version
    wait = limits.total if request.waits_for_lane else 0
    await stack.enter_async_context(
        capacity(real_config, prepared.route.via, wait=wait, on_wait=listener.notify)
    )

    # Under other names, since a file's value and the environment's can differ and both be secret.
    in_files = {f"FILE_{name}": value for name, value in prepared.command.secrets.items()}
    listener.secrets = {**config.environ, **in_files}
    transcribe = stack.enter_context(_transcript(request.transcript, listener.secrets))
    on_start = stack.enter_context(watchdog(receipt.id, prepared.launch.scratch, *temporary))
    stack.enter_context(private_folder(prepared.launch.scratch))
    launch = await _attach(config, request, prepared, listener, stack)

    child = Child(receipt.id, on_start)
    found = await _supervise(prepared, launch, installed, child, limits, listener, transcribe)
    return found and outcome.fit_to_store(found, prepared, listener.secrets)


async def _attach(
    config: Config, request: Request, prepared: Prepared, listener: _Listener, stack: AsyncExitStack
) -> Launch:
    """Start the guards and the tap, and return the launch that leads the CLI to them."""
    launch = prepared.launch
    for starting in attaching(config, request, prepared, listener.receipt, listener.abort):
        attachment = await stack.enter_async_context(starting)
        listener.attachments.append(attachment)
        launch = attachment.extend(launch)
    return launch


async def _supervise(
    prepared: Prepared,
    launch: Launch,
    installed: Installed,
    child: Child,
    limits: TimeLimits,
    listener: _Listener,
    transcribe: Callable[[str], object],
) -> Failure | None:
    """Run the CLI, put the evidence in the receipt, and return the gravest failure."""
    config, receipt, adapter = listener.config, listener.receipt, prepared.route.adapter
    launch = evolve(launch, features=installed.flags)
    command, reader = adapter.command(launch), adapter.reader(prepared.launch)

    def on_line(stream: Stream, line: str) -> None:
        try:
            transcribe(line)
            listener.read_line(reader, stream, line)
        except Exception as error:  # asyncio would only log it, and the run would go on unread
            listener.abort(failure(FailureKind.SYSTEM, str(error)))

    record(command, receipt)
    lay_out(command)
    receipt.process = this_process(datetime.now(UTC) + timedelta(seconds=limits.total) + WIND_DOWN)
    receipt.git = Git(before=git.head(launch.cwd, config.environ))
    save(config, receipt)
    for note in receipt.notes:
        listener.notify(note)
    try:
        supervisor = Supervisor(child, reader.state, limits, on_line)
        stopped = await supervisor.run(installed.path, command, launch, listener.aborted)
    finally:
        # A model can send half of an emoji, which no encoding has.
        listener.answer = reader.state.answer.encode(errors="replace").decode()
        receipt.layers.command.evidence.started = child.started
        receipt.cli.exit_code = child.exit_code
        receipt.git.after = git.head(launch.cwd, config.environ)
        outcome.copy_evidence(reader.state, receipt)
        objections = [attachment.conclude(receipt) for attachment in listener.attachments]
        receipt.cost = await in_thread(cost.estimate, receipt)
    if not stopped and listener.aborted.done():
        stopped = listener.aborted.result()
    ended = stopped or outcome.failure_of(reader, receipt)
    return outcome.wrong_model(config, receipt) or ended or next(filter(None, objections), None)


@contextmanager
def _transcript(
    name: str | Path | None, secrets: Mapping[str, str]
) -> Iterator[Callable[[str], object]]:
    """Yield a function that writes each line of the CLI's output, redacted, to the named file."""
    if name is None:
        yield lambda line: None
        return
    path, redactor = Path(name), Redactor(secrets)
    with path.open("w", encoding="utf-8") as file:
        if path.is_file():  # and not a terminal or a pipe
            path.chmod(0o600)
        try:
            yield lambda line: file.write(redactor.feed(f"{line}\n"))
        finally:
            file.write(redactor.flush())

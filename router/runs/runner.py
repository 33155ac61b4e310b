"""Carry out one run, from its request to its stored receipt."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import evolve

from receipts.proof import assess, blank_layers
from receipts.records import Failure
from receipts.redaction.redact import Redactor
from receipts.schema import Git, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import Store
from router.config.loader import Config
from router.errors import FailureKind, ModelbindError, failure
from router.events import ModelSeen, Notice, RunFinished, RunStarted, Watch, ignore
from router.lanes.base import Command, Launch, Reader, Stream
from router.lanes.nested_run import (
    require_network_access,
    require_no_clis_sandbox,
    with_nested_run_fix,
)
from router.runs import cost, outbox, outcome
from router.runs.attachments.attach import Attachment, attaching
from router.runs.attachments.temp_home import root_of, temp_home
from router.runs.confine import UNCONFINED, Confinement, shows_refused_write, with_cli_state
from router.runs.confine_cli import REFUSED_WRITE, confine_cli
from router.runs.limits import capacity
from router.runs.network_advice import with_network_advice
from router.runs.preflight import Installed, preflight
from router.runs.prepare import Prepared, draft_receipt, prepare, record_command
from router.runs.proof_plan import ProofPlan, plan_proof
from router.runs.request import Request, Run
from router.runs.scratch import private_folder, write_command_files
from router.runs.supervisor import Supervisor, TimeLimits
from router.system import git
from router.system.cancellation import in_background, in_thread
from router.system.processes import Child
from router.system.watchdog import watchdog

# A run that has not ended this long after its time-out counts as stalled.
WIND_DOWN = timedelta(minutes=5)
_WRONG_MODEL_KINDS = (FailureKind.WRONG_MODEL, FailureKind.POLICY)


async def run(config: Config, request: Request, watch: Watch = ignore) -> Run:
    """Run one agent. A refusal or failure is in the receipt, and is not raised."""
    with recording(config, request, watch) as receipt:
        runner = _Runner(config, request, receipt, watch)
        await runner.perform()
        if receipt.failure and receipt.failure.kind == FailureKind.TAP_BLOCKED:
            obstacle, receipt.failure = receipt.failure.message, None
            receipt.layers, receipt.notes = blank_layers(), []
            runner = _Runner(config, request, receipt, watch, obstacle)
            await runner.perform()
    is_wrong = receipt.failure and receipt.failure.kind in _WRONG_MODEL_KINDS
    return Run(receipt, "" if is_wrong else runner.answer)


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
        receipt.failure = receipt.failure and with_nested_run_fix(receipt.failure, config.environ)
        if receipt.outcome == "running" and (receipt.failure or not request.reviewed_later):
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
    outbox.store(config, assess(receipt))


class _Runner:
    """The steps of one start of a CLI. Each of their effects is undone by `stack`.

    `obstacle` is what stopped the tap on an earlier start. This one then does without it.
    """

    def __init__(
        self,
        config: Config,
        request: Request,
        receipt: Receipt,
        watch: Watch,
        obstacle: str | None = None,
    ) -> None:
        self.config, self.request, self.receipt, self.watch = config, request, receipt, watch
        self.stack = AsyncExitStack()
        self.answer = ""
        self._obstacle = obstacle
        self._notes_shown = 0
        self._limits = TimeLimits(
            total=request.timeout or config.settings.timeout,
            idle=request.idle_timeout or config.settings.idle_timeout,
        )
        self._secrets: Mapping[str, str] = {}
        self._attachments: list[Attachment] = []
        self._aborted: asyncio.Future[Failure] = asyncio.Future()

    async def perform(self) -> None:
        async with self.stack:
            self.receipt.failure = await self._perform()
        if not (self.receipt.failure and self.receipt.failure.kind == FailureKind.TAP_BLOCKED):
            self._show_notes()

    async def _perform(self) -> Failure | None:
        prepared, installed = await self._admit()
        prepared, prefix = await self._confine(prepared, installed)
        plan = self._plan_proof(prepared)
        # Prefixed, so that a secret from the CLI's files does not hide a variable of its name.
        in_files = {f"FILE_{name}": value for name, value in prepared.command.secrets.items()}
        self._secrets = {**self.config.environ, **in_files}
        reader = prepared.route.adapter.reader(evolve(prepared.launch, tapped=bool(plan.traffic)))
        supervisor = self._supervisor(prepared.launch, reader)
        self.stack.callback(self._collect_nested_receipts, prepared.launch.scratch)
        launch = evolve(await self._attach(prepared, plan), cli_flags=installed.flags)
        command = prepared.route.adapter.command(launch)
        self._before_start(command, launch)
        cost.load_prices_in_background()
        program = (*prefix, *(command.starter or [installed.path]))
        try:
            limit = await supervisor.run(program, command, launch, self._aborted)
        finally:
            objections = self._gather_evidence(supervisor.child, reader, launch)
        ended = self._gravest_failure(reader, limit)
        if reader.state.write_refused and prepared.launch.area:
            self.receipt.notes.append(REFUSED_WRITE)
        if not (found := outcome.weigh(ended, objections, plan, reader.state, self.receipt)):
            return None
        found = outcome.redact_failure(found, prepared, self._secrets)
        return with_network_advice(found, prepared, self.receipt.notes)

    async def _confine(
        self, prepared: Prepared, installed: Installed
    ) -> tuple[Prepared, tuple[str, ...]]:
        """Settle what confines the CLI. Returns the run as it then is, and the command's prefix."""
        config, launch, confinement = self.config, prepared.launch, Confinement()
        env = git.fallback_identity(launch.cwd, launch.environ)
        if area := launch.area:
            with suppress(OSError):  # it can be made read-only only if it exists
                Store(config.project).create()
            homes = [root_of(config.environ)] if self.request.sandbox else []
            area = evolve(area, own=(*area.own, *homes))
            on_cloud = prepared.login.mode == "cloud"
            whole = with_cli_state(area, launch.environ, launch.scratch, on_cloud=on_cloud)
            confinement = await in_thread(
                confine_cli, config, prepared.route.via, installed.path, launch, whole
            )
            area = area if confinement.is_the_clis else whole
            area = None if confinement.name == UNCONFINED else area
            launch = evolve(launch, area=area, own_sandbox=confinement.is_the_clis)
            if not area:
                self.receipt.notes.append("nothing here can confine the agent, so it is unconfined")
        env |= {**confinement.env, outbox.OUTBOX: str(launch.scratch)}
        self.receipt.confinement = confinement.name
        launch = evolve(launch, environ={**launch.environ, **env})
        return evolve(prepared, launch=launch), confinement.prefix

    def _collect_nested_receipts(self, folder: Path) -> None:
        for receipt in outbox.left_in(folder, self.config):
            with suppress(OSError):
                outbox.store(self.config, receipt)

    def _plan_proof(self, prepared: Prepared) -> ProofPlan:
        plan = ProofPlan(obstacle=self._obstacle)
        if not self._obstacle:
            plan = plan_proof(self.config, self.request, prepared)
        self.receipt.notes += plan.notes
        return plan

    async def _admit(self) -> tuple[Prepared, Installed]:
        """Make every check that can refuse the run, and take a place on its lane."""
        users_config = self.config
        if self.request.sandbox:
            environ = self.stack.enter_context(temp_home(self.config.environ))
            self.config = evolve(self.config, environ=environ)
        prepared = prepare(self.config, self.request, self.receipt)
        require_network_access(self.config.environ)
        require_no_clis_sandbox(self.config.environ)
        installed = await in_background(preflight, self.config, prepared)
        self.receipt.cli.version = installed.version
        wait = self._limits.total if self.request.waits_for_lane else 0
        await self.stack.enter_async_context(
            capacity(users_config, prepared.route.via, wait=wait, on_wait=self._notify)
        )
        return prepared, installed

    def _supervisor(self, launch: Launch, reader: Reader) -> Supervisor:
        """Make the run's private folder, and what will watch over its CLI."""
        transcribe = self.stack.enter_context(_transcript(self.request.transcript, self._secrets))
        homes = [root_of(self.config.environ)] if self.request.sandbox else []
        on_start = self.stack.enter_context(watchdog(self.receipt.id, launch.scratch, *homes))
        self.stack.enter_context(private_folder(launch.scratch))

        def on_line(stream: Stream, line: str) -> None:
            try:
                self._read_line(reader, stream, line)
                if not reader.state.line_is_debug:
                    transcribe(line)
            except Exception as error:  # asyncio would only log it, and the run would go on unread
                self._abort(failure(FailureKind.SYSTEM, str(error)))

        return Supervisor(Child(self.receipt.id, on_start), reader.state, self._limits, on_line)

    async def _attach(self, prepared: Prepared, plan: ProofPlan) -> Launch:
        """Start the guards and the tap, and return the launch that leads the CLI to them."""
        launch = prepared.launch
        for starting in attaching(self.config, prepared, plan, self.receipt, self._abort):
            if attachment := await self.stack.enter_async_context(starting):
                self._attachments.append(attachment)
                launch = attachment.extend(launch)
        return launch

    def _before_start(self, command: Command, launch: Launch) -> None:
        """Write the command's files, and store the receipt as `running`."""
        record_command(command, self.receipt)
        write_command_files(command)
        deadline = datetime.now(UTC) + timedelta(seconds=self._limits.total) + WIND_DOWN
        self.receipt.process = this_process(deadline)
        self.receipt.git = Git(before=git.head(launch.cwd, self.config.environ))
        save(self.config, self.receipt)
        self._show_notes()

    def _show_notes(self) -> None:
        for note in self.receipt.notes[self._notes_shown :]:
            self._notify(note)
        self._notes_shown = len(self.receipt.notes)

    def _read_line(self, reader: Reader, stream: Stream, line: str) -> None:
        state, known = reader.state, len(reader.state.reports)
        activity = reader.feed(stream, line)
        for attachment in self._attachments:
            attachment.on_output(state)
        state.write_refused |= shows_refused_write(line, self.receipt.confinement)
        if new_models := state.reports[known:]:
            outcome.copy_evidence(state, self.receipt)
            if wrong := outcome.wrong_model(self.config, self.receipt):
                self._abort(wrong)
            for reported in new_models:
                self.watch(ModelSeen(reported.model, reported.call_class))
        if activity and not self._aborted.done():  # what a CLI says as it is stopped would mislead
            self.watch(outcome.redact_event(activity, self.request.prompt, self._secrets))

    def _gather_evidence(self, child: Child, reader: Reader, launch: Launch) -> list[Failure]:
        """Complete the receipt once the CLI has ended. Returns the attachments' objections."""
        receipt = self.receipt
        assert receipt.git
        # A model can send half of an emoji, which no encoding has.
        self.answer = reader.state.answer.encode(errors="replace").decode()
        receipt.layers.command.evidence.started = child.started
        receipt.cli.exit_code = child.exit_code
        receipt.git.after = git.head(launch.cwd, self.config.environ)
        outcome.copy_evidence(reader.state, receipt)
        objections = [attachment.conclude(receipt) for attachment in self._attachments]
        receipt.cost = cost.estimate(receipt)
        return list(filter(None, objections))

    def _gravest_failure(self, reader: Reader, limit: Failure | None) -> Failure | None:
        """A wrong model, else whatever stopped the CLI, else what the CLI itself reports."""
        aborted = self._aborted.result() if self._aborted.done() else None
        ended = limit or aborted or outcome.conclude_cli(reader, self.receipt)
        return outcome.wrong_model(self.config, self.receipt) or ended

    def _abort(self, reason: Failure) -> None:
        """End the run with this failure. The first call wins."""
        if not self._aborted.done():
            self._aborted.set_result(reason)
            with suppress(OSError):  # at once, so that a kill cannot lose the sign of a wrong model
                save(self.config, self.receipt)

    def _notify(self, text: str) -> None:
        self.watch(Notice(text))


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

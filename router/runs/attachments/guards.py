"""Serve the guards' verdicts during a run, on a private socket that the CLI's hook calls."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from attrs import define, evolve, field

from receipts.records import Failure
from receipts.schema import Guards, Receipt
from router.config.loader import Config
from router.errors import Exit, FailureKind
from router.guards.judge import MAX_PAYLOAD, Judge
from router.guards.tool_call import FAILED, Denial, ToolCall
from router.lanes.base import Launch
from router.lanes.hook_support import ALLOW, HookSupport
from router.lanes.run_state import RunState
from router.runs.attachments.attach import Abort, Attachment
from router.runs.attachments.guard_hook import SOCKET, WITHOUT_GUARDS, run_policy, with_hook
from router.runs.prepare import Prepared

_MAX_SOCKET_PATH = 100  # bytes; macOS allows 104
_WATCH_SECONDS = 0.1
_FINISH_SECONDS = 2
_GAVE_UP = (
    "a tool call was denied because its hook gave up waiting for modelbind, which may have been "
    "suspended; check that the work is complete"
)
_NOT_LIVE = Failure(
    kind=FailureKind.GUARDS_NOT_LIVE,
    message="the CLI did not run modelbind's hooks, so the run was unguarded and was stopped",
    fix="look for a managed policy that switches hooks off; `modelbind lanes --parity --drill` "
    f"tests this version, and {WITHOUT_GUARDS}",
    exit_code=Exit.DENIED,
)


@asynccontextmanager
async def guarding(
    config: Config, prepared: Prepared, receipt: Receipt, abort: Abort
) -> AsyncIterator[Attachment | None]:
    """Serve verdicts for as long as the context lasts, and count them in the receipt.

    Yields None on a lane that has no hooks.
    """
    launch, hooks = prepared.launch, prepared.route.via.spec.hooks
    policy = evolve(run_policy(config, prepared), started=time.time())
    receipt.guards = record = Guards(enabled=list(policy.enabled))
    if not hooks:
        yield None
        return
    if not policy.enabled:  # the hook only observes: the run does not need it, nor the receipt
        record = Guards(enabled=[], live=True)
    with ExitStack() as stack:
        address = launch.scratch / SOCKET
        if len(os.fsencode(address)) > _MAX_SOCKET_PATH:
            folder = tempfile.TemporaryDirectory(prefix="modelbind-", dir="/tmp")
            address = Path(stack.enter_context(folder), SOCKET)
        guard = _GuardServer(hooks, launch, address, Judge(hooks.tool_call, policy), record, abort)
        server = await asyncio.start_unix_server(guard.accept, address)
        stack.callback(server.close)
        stack.callback(asyncio.create_task(guard.watch()).cancel)
        yield guard
        await guard.finish()
        if guard.hook_gave_up and policy.enabled:
            receipt.notes.append(_GAVE_UP)


@define
class _GuardServer:
    """Answers the hook, and stops the run if the CLI turns out not to call the hook."""

    hooks: HookSupport
    launch: Launch
    address: Path
    judge: Judge
    record: Guards
    """The counts. While any guard is on, this object is the one in the receipt."""
    abort: Abort
    state: RunState = field(factory=RunState)
    hook_gave_up: bool = False
    _serving: set[asyncio.Task[None]] = field(factory=set)

    def extend(self, launch: Launch) -> Launch:
        return with_hook(launch, self.hooks, self.address, self.judge.policy)

    def on_output(self, state: RunState) -> None:
        self.state = state
        while state.refused_calls and self.launch.listed:
            self.judge.note_refusal(state.refused_calls.pop())
        never_called = self.record.live is None
        if never_called and (state.tool_calls or self.hooks.session_began(self.launch, state)):
            self.record.live = False
            self.abort(_NOT_LIVE)

    async def watch(self) -> None:
        """Poll for the session's start: with its hooks off, a CLI may be silent until the end."""
        while self.record.live is None:
            await asyncio.sleep(_WATCH_SECONDS)
            self.on_output(self.state)

    def conclude(self, receipt: Receipt) -> Failure | None:
        receipt.denied_writes = sorted(self.judge.denied_writes)
        return _NOT_LIVE if self.record.live is False else None

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.record.live is None:
            self.record.live = True
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def finish(self) -> None:
        """Count the calls that are still queued: the CLI may end while modelbind is suspended."""
        if self._serving:
            await asyncio.wait(self._serving, timeout=_FINISH_SECONDS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            payload = bytearray()
            while chunk := await reader.read(1024 * 1024):
                payload += chunk if len(payload) <= MAX_PAYLOAD else b""
            decision = await asyncio.to_thread(self.judge.decide, bytes(payload))
            writer.write(f"{self._answer(decision)}\n".encode())
            if decision and writer.is_closing():  # the hook has printed its own denial and gone
                self.hook_gave_up, decision = True, Denial(FAILED, _GAVE_UP)
            if decision:
                self._count(decision)
            await writer.drain()

    def _answer(self, decision: Denial | ToolCall | None) -> str:
        if isinstance(decision, Denial):
            return self.hooks.denial(str(decision))
        if decision is None or self.launch.access == "read-only":
            return ALLOW
        return self.hooks.consent(decision)

    def _count(self, decision: Denial | ToolCall) -> None:
        if isinstance(decision, ToolCall) and decision.needs_approval:
            return  # it was counted when the guards first saw it
        self.record.tool_calls += 1
        if isinstance(decision, Denial):
            self.record.denials[decision.guard] = self.record.denials.get(decision.guard, 0) + 1
        elif decision.shell:
            self.state.command_allowed()

"""Attach the tap to a run: check the model of each call, and at the end that none was missed."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from attrs import define, field, frozen

from receipts.proof import coverage_gap, echo_gap, is_bound, main_calls
from receipts.records import Failure
from receipts.reports.models_used import cannot_tell
from receipts.reports.phrases import listed
from receipts.schema import Call, CallClass, Receipt
from router.config.loader import Config
from router.errors import Exit, FailureKind, failure
from router.lanes.base import Launch
from router.lanes.caller import Caller
from router.lanes.run_state import RunState
from router.lanes.wire_support import (
    Traffic,
    WireSupport,
    paths,
)
from router.runs.attachments.attach import Abort, Attachment
from router.runs.cost import wire_usage
from router.runs.outcome import wrong_model
from router.runs.prepare import Prepared
from router.runs.proof_plan import BUNDLE, COMMON_CA_VARIABLES, ProofPlan, through_tap
from router.wire.http import UnreachableError
from router.wire.network import bundle, public_roots, system_roots
from router.wire.request import ModelRequest
from router.wire.tap import Tap

_WITHOUT_PROOF = "`modelbind doctor` shows the CLI's settings; `--proof auto` goes on without proof"


@asynccontextmanager
async def tapping(
    config: Config, prepared: Prepared, plan: ProofPlan, receipt: Receipt, abort: Abort
) -> AsyncIterator[Attachment]:
    """Run the tap for as long as the context lasts, and record its calls in the receipt."""
    launch, traffic, load_wire = prepared.launch, plan.traffic, prepared.route.via.spec.load_wire
    assert traffic and load_wire
    witness = _Witness(load_wire(), launch, config, receipt, abort, plan.required)
    tap = Tap(
        traffic.model_hosts,
        traffic.network,
        witness,
        rehearse=receipt.rehearsal,
        sign_in_hosts=traffic.sign_in_hosts,
    )
    if tap.root_pem:
        # Some of these variables replace the trust store, so the bundle keeps all that was in it.
        named = paths(launch, *(traffic.environ.get(name, "") for name in COMMON_CA_VARIABLES))
        roots = (*traffic.network.roots, *named, *system_roots(traffic.environ), public_roots())
        (launch.scratch / BUNDLE).write_text(tap.root_pem + bundle(*roots))
    async with tap.serving() as url:
        receipt.layers.wire.evidence.tapped = True
        yield _TapAttachment(tap, url, traffic, witness)


@define
class _Witness:
    """Classifies and records each call that the tap sees, and stops the run on a wrong model."""

    wire: WireSupport
    launch: Launch
    config: Config
    receipt: Receipt
    abort: Abort
    required: bool
    main_tools: Collection[str] = ()
    session: asyncio.Future[str] = field(factory=asyncio.Future)
    aborted: bool = False
    obstacle: str | None = None
    """Why the tap last failed to reach a model's host."""

    async def classify(self, request: ModelRequest, client_port: int) -> CallClass:
        caller = Caller(self.launch, self.main_tools, self.session, client_port)
        kind = await self.wire.classify(request, caller)
        if kind == "main" and not self.main_tools:
            self.main_tools = request.tools
        return kind

    def record(self, call: Call) -> None:
        call.started_s = round((datetime.now(UTC) - self.receipt.started_at).total_seconds(), 3)
        self.receipt.layers.wire.evidence.calls.append(call)

    def allows(self, call: Call) -> bool:
        names = filter(None, (call.requested_model, *call.served_names))
        if not all(is_bound(self.receipt.route, name) for name in names):
            found = wrong_model(self.config, self.receipt)
            if self.required and call.served_model and call.call_class == "main":
                found = found or _cannot_tell(self.receipt)
            if found:
                self.aborted = True
                self.abort(found)
        # The CLI takes a moment to die, and must not get a retry out in that time.
        return not self.aborted

    def unreachable(self, error: UnreachableError) -> None:
        self.obstacle = str(error)
        if error.lasting and self.required:
            self.abort(failure(FailureKind.NETWORK, str(error)))
        elif error.lasting and not _any_answer(self.receipt):
            self.abort(_blocked(str(error)))
        elif (note := f"at the tap: {error}") not in self.receipt.notes:
            self.receipt.notes.append(note)


@frozen
class _TapAttachment:
    tap: Tap
    url: str
    traffic: Traffic
    witness: _Witness

    def extend(self, launch: Launch) -> Launch:
        return through_tap(self.url, launch, self.traffic, self.witness.receipt.rehearsal)

    def on_output(self, state: RunState) -> None:
        if state.session_id and not self.witness.session.done():
            self.witness.session.set_result(state.session_id)

    def conclude(self, receipt: Receipt) -> Failure | None:
        receipt.usage = None if receipt.rehearsal else wire_usage(receipt) or receipt.usage
        calls = main_calls(receipt)
        asked = dict.fromkeys(filter(None, (call.requested_model for call in calls)))
        if len(asked) > 1:  # an alias may move to another model of its line, but gets a note
            receipt.notes.append(f"the main loop asked for {', then '.join(asked)}")
        if calls and not (self.witness.launch.model or receipt.rehearsal):
            receipt.notes.append("no model is pinned, so the tap only lists the calls")
        if self.witness.required:
            return self._shortfall(receipt, calls)
        if not _any_answer(receipt) and (self.witness.obstacle or self.tap.distrusted):
            return _blocked(self.witness.obstacle or self._likely_cause(receipt))
        return self._gap(receipt, calls)

    def _shortfall(self, receipt: Receipt, calls: list[Call]) -> Failure | None:
        """Why a run that needs wire proof, or a rehearsal, does not have it."""
        # The CLI's own failure outranks ours, and would not mention the tap.
        if not calls and (self.tap.distrusted or (receipt.rehearsal and self.tap.other_hosts)):
            receipt.notes.append(self._likely_cause(receipt))
        if calls and receipt.rehearsal:
            is_read = any(call.requested_model for call in calls)
            return None if is_read else _unproven("the tap could not read the CLI's request")
        return self._gap(receipt, calls) or _cannot_tell(receipt)

    def _gap(self, receipt: Receipt, calls: list[Call]) -> Failure | None:
        if not calls:
            cause = self._likely_cause(receipt)
            return _unproven(f"the tap saw no request from the main loop: {cause}")
        gap = coverage_gap(receipt, finished=True) or echo_gap(receipt)
        return _unproven(gap) if gap else None

    def _likely_cause(self, receipt: Receipt) -> str:
        watched = _listed(self.traffic.model_hosts) or "no host"
        if self.tap.distrusted:
            hosts = _listed(self.tap.distrusted)
            return f"the CLI did not accept the tap's certificate for {hosts}"
        if receipt.layers.wire.evidence.calls:
            return "each call came from a subagent, a helper or another program"
        if self.tap.other_hosts:
            return f"it watched {watched}, but the CLI asked for {_listed(self.tap.other_hosts)}"
        return f"the CLI ignored HTTPS_PROXY, or never tried to reach {watched}"


def _any_answer(receipt: Receipt) -> bool:
    return any(call.answered for call in main_calls(receipt))


def _cannot_tell(receipt: Receipt) -> Failure | None:
    doubt = cannot_tell(receipt)
    return _unproven(*doubt) if doubt else None


def _unproven(message: str, fix: str = _WITHOUT_PROOF) -> Failure:
    return Failure(
        kind=FailureKind.NO_WIRE_PROOF, message=message, fix=fix, exit_code=Exit.WRONG_MODEL
    )


def _blocked(message: str) -> Failure:
    """Tells the runner that the tap may have been in the way, and that nothing has been done."""
    return Failure(kind=FailureKind.TAP_BLOCKED, message=message, exit_code=Exit.FAILED)


def _listed(hosts: Collection[object]) -> str:
    return listed(map(str, hosts), most=5)

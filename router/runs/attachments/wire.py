"""Attach the tap to a run: check the model of each call, and at the end that none was missed."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from attrs import define, evolve, field, frozen

from receipts import policy
from receipts.proof import coverage_gap, differs, main_calls, mismatch
from receipts.records import Failure, Policy
from receipts.reports.phrases import listed
from receipts.schema import Call, CallClass, Receipt
from router.config.loader import Config
from router.errors import Exit, FailureKind, ModelbindError, failure
from router.lanes.base import Launch
from router.lanes.run_state import RunState
from router.lanes.wire_support import (
    NO_PROXY_VARIABLES,
    PROXY_VARIABLES,
    Caller,
    Traffic,
    WireSupport,
)
from router.runs.attachments.attach import Abort, Attachment
from router.runs.cost import wire_usage
from router.runs.prepare import Prepared
from router.runs.request import Request
from router.wire.http import UnreachableError
from router.wire.network import bundle, public_roots, system_roots
from router.wire.request import ModelRequest
from router.wire.tap import USER, Tap

BUNDLE = "tap-ca.pem"


class UnprovableError(ModelbindError):
    exit_code = Exit.WRONG_MODEL


@asynccontextmanager
async def tapping(
    config: Config, request: Request, prepared: Prepared, receipt: Receipt, abort: Abort
) -> AsyncIterator[Attachment]:
    """Run the tap for as long as the context lasts, and record its calls in the receipt."""
    wire, traffic = _traffic(prepared)
    witness = _Witness(wire, prepared.launch, config.agent_keys(receipt.agent), receipt, abort)
    tap = Tap(
        traffic.model_hosts,
        traffic.network,
        witness,
        rehearse=request.rehearse,
        sign_in_hosts=traffic.sign_in_hosts,
    )
    if tap.root_pem:
        # Some of these variables replace the trust store, so the bundle keeps all that was in it.
        roots = bundle(*traffic.network.roots, *system_roots(traffic.environ), public_roots())
        (prepared.launch.scratch / BUNDLE).write_text(tap.root_pem + roots)
    async with tap.serving() as url:
        receipt.layers.wire.evidence.tapped = True
        yield _TapAttachment(tap, url, traffic, witness)


def preview_launch(prepared: Prepared, *, rehearse: bool = False) -> Launch:
    """Return the launch as the tap would extend it, for a dry run."""
    url = f"http://{USER}:PASSWORD@127.0.0.1:PORT"
    return _through_tap(url, prepared.launch, _traffic(prepared)[1], rehearse)


def _traffic(prepared: Prepared) -> tuple[WireSupport, Traffic]:
    load_wire = prepared.route.via.spec.load_wire
    if not load_wire:
        message = f"the tap does not know how to watch the {prepared.route.lane} lane"
        raise UnprovableError(
            FailureKind.NO_WIRE_PROOF, message, fix="run without wire proof and rehearsal"
        )
    wire = load_wire()
    traffic = wire.traffic(prepared.launch)
    if bypass := traffic.bypass:
        raise UnprovableError(
            FailureKind.TAP_BYPASSED,
            f"this {bypass.effect}, so model requests could not be seen or held back",
            where=bypass.where,
            fix="remove that setting, or run without wire proof and rehearsal",
        )
    return wire, traffic


def _through_tap(url: str, launch: Launch, traffic: Traffic, rehearse: bool) -> Launch:
    """Point the launch at the tap, which itself applies the user's proxy and NO_PROXY."""
    all_traffic = rehearse or any(host.is_loopback for host in traffic.model_hosts)
    forced = {
        **dict.fromkeys(PROXY_VARIABLES, url),
        **dict.fromkeys(NO_PROXY_VARIABLES, None if all_traffic else "localhost,127.0.0.1,::1"),
        **traffic.env,
    }
    if any(host.tls for host in traffic.model_hosts):
        forced |= dict.fromkeys(traffic.ca_variables, str(launch.scratch / BUNDLE))
    return evolve(
        launch,
        forced_env={**launch.forced_env, **forced},
        tool_env={**launch.tool_env, **_to_restore(forced, traffic, rehearse)},
    )


def _to_restore(names: Iterable[str], traffic: Traffic, rehearse: bool) -> dict[str, str | None]:
    """Return the user's values, for tool commands. A rehearsal has none, so tools stay offline."""
    return {} if rehearse else {name: traffic.environ.get(name) for name in names}


@define
class _Witness:
    """Classifies and records each call that the tap sees, and stops the run on a wrong model."""

    wire: WireSupport
    launch: Launch
    rules: Policy
    receipt: Receipt
    abort: Abort
    main_tools: Collection[str] = ()
    session: asyncio.Future[str] = field(factory=asyncio.Future)
    aborted: bool = False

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
        route = self.receipt.route
        if differs(route, call.requested_model) or differs(route, call.served_model):
            found = policy.stray_subagent(self.rules, self.receipt)
            if call.call_class == "main":
                found = failure(FailureKind.WRONG_MODEL, mismatch(self.receipt) or "")
            if found:
                self.aborted = True
                self.abort(found)
        # The CLI takes a moment to die, and must not get a retry out in that time.
        return not self.aborted

    def unreachable(self, error: UnreachableError) -> None:
        if error.lasting:
            self.abort(failure(FailureKind.NETWORK, str(error)))
        elif (note := f"the tap {error}") not in self.receipt.notes:
            self.receipt.notes.append(note)


@frozen
class _TapAttachment:
    tap: Tap
    url: str
    traffic: Traffic
    witness: _Witness

    def extend(self, launch: Launch) -> Launch:
        return _through_tap(self.url, launch, self.traffic, self.witness.receipt.rehearsal)

    def on_output(self, state: RunState) -> None:
        if state.session_id and not self.witness.session.done():
            self.witness.session.set_result(state.session_id)

    def conclude(self, receipt: Receipt) -> Failure | None:
        receipt.usage = None if receipt.rehearsal else wire_usage(receipt) or receipt.usage
        if not (calls := main_calls(receipt)):
            cause = self._likely_cause(receipt)
            # The CLI's own failure outranks ours, and would not mention the tap.
            if self.tap.distrusted or (receipt.rehearsal and self.tap.other_hosts):
                receipt.notes.append(cause)
            return _unproven(f"the tap saw no request from the main loop: {cause}")
        asked = dict.fromkeys(filter(None, (call.requested_model for call in calls)))
        if len(asked) > 1:  # an alias may move to another model of its line, but gets a note
            receipt.notes.append(f"the main loop asked for {', then '.join(asked)}")
        if receipt.rehearsal:
            return None if asked else _unproven("the tap could not read the CLI's request")
        if gap := coverage_gap(receipt, finished=True):
            return _unproven(gap)
        if not self.witness.launch.model:
            receipt.notes.append("no model is pinned, so the tap only lists the calls")
        return None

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


def _unproven(message: str) -> Failure:
    fix = "`modelbind doctor` shows the CLI's settings; without wire proof the run needs no tap"
    return Failure(
        kind=FailureKind.NO_WIRE_PROOF, message=message, fix=fix, exit_code=Exit.WRONG_MODEL
    )


def _listed(hosts: Collection[object]) -> str:
    return listed(map(str, hosts), most=5)

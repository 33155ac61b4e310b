"""How the guards and the tap attach to a run. A preview imports neither unless it must."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from attrs import evolve

from receipts.records import Failure
from receipts.schema import Receipt
from router.config.loader import Config
from router.lanes.base import Launch
from router.lanes.run_state import RunState
from router.runs.attachments import guard_hook
from router.runs.prepare import Prepared
from router.runs.request import Request

Abort = Callable[[Failure], None]
"""Ends the run with this failure. The first call wins."""


class Attachment(Protocol):
    """A service that lasts as long as one run, and that its CLI talks to."""

    def extend(self, launch: Launch) -> Launch:
        """Add what the CLI needs in order to reach this attachment."""

    def on_output(self, state: RunState) -> None:
        """Called after each line of the CLI's output."""

    def conclude(self, receipt: Receipt) -> Failure | None:
        """Write the evidence into the receipt; return a failure if it falls short."""


def attaching(
    config: Config, request: Request, prepared: Prepared, receipt: Receipt, abort: Abort
) -> Iterator[AbstractAsyncContextManager[Attachment | None]]:
    """The attachments that this run needs, each to be entered in turn."""
    from router.runs.attachments.guards import guarding

    yield guarding(config, prepared, receipt, abort)
    if _wants_tap(config, request):
        from router.runs.attachments.wire import tapping

        yield tapping(config, request, prepared, receipt, abort)


def preview_launch(config: Config, request: Request, prepared: Prepared) -> Launch:
    """The launch as the attachments would extend it, without starting them."""
    launch = guard_hook.preview_launch(config, prepared)
    if not _wants_tap(config, request):
        return launch
    from router.runs.attachments import wire

    return wire.preview_launch(evolve(prepared, launch=launch), rehearse=request.rehearse)


def _wants_tap(config: Config, request: Request) -> bool:
    return request.rehearse or config.needs_wire_proof(request.proof)

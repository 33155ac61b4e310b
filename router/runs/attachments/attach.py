"""How the guards and the tap attach to a run. A preview imports neither."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from receipts.records import Failure
from receipts.schema import Receipt
from router.config.loader import Config
from router.lanes.base import Launch
from router.lanes.run_state import RunState
from router.runs.attachments import guard_hook
from router.runs.prepare import Prepared
from router.runs.proof_plan import ProofPlan, through_tap

_PLACEHOLDER = "http://USER:PASSWORD@127.0.0.1:PORT"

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
    config: Config, prepared: Prepared, plan: ProofPlan, receipt: Receipt, abort: Abort
) -> Iterator[AbstractAsyncContextManager[Attachment | None]]:
    """The attachments that this run needs, each to be entered in turn."""
    from router.runs.attachments.guards import guarding

    yield guarding(config, prepared, receipt, abort)
    if plan.traffic:
        from router.runs.attachments.wire import tapping

        yield tapping(config, prepared, plan, receipt, abort)


def preview_launch(config: Config, prepared: Prepared, plan: ProofPlan, rehearse: bool) -> Launch:
    """The launch as the attachments would extend it, without starting them."""
    launch = guard_hook.preview_launch(config, prepared)
    return through_tap(_PLACEHOLDER, launch, plan.traffic, rehearse) if plan.traffic else launch

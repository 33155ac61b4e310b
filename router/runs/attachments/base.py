"""How the tap and the guards join a run."""

from collections.abc import Callable
from typing import Protocol

from receipts.schema import Failure, Receipt
from router.lanes.base import Launch, RunState

Abort = Callable[[Failure], None]
"""Ends the run with this failure. The first call wins."""


class Attachment(Protocol):
    def extend(self, launch: Launch) -> Launch:
        """Add what the CLI needs in order to reach this attachment."""

    def notice(self, state: RunState) -> None:
        """Called after each line of the CLI's output."""

    def conclude(self, receipt: Receipt) -> Failure | None:
        """Write the evidence into the receipt; return a failure if it is found wanting."""

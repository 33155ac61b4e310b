"""What the store remembers of each phase receipt, apart from the receipt.

Without it, losing a phase's last run would bring back the verdict of the run before, and a
resume that only judges earlier work again would not count as the latest.
"""

from pydantic import AwareDatetime

from receipts.errors import Exit, FailureKind
from receipts.proof import blank_layers
from receipts.records import Failure, Record
from receipts.schema import Id, PhaseRecord, Receipt


class Trace(Record):
    id: Id
    agent: str
    started_at: AwareDatetime
    phase: PhaseRecord
    written: float
    """When the receipt was last saved, in epoch seconds."""

    def stand_in(self) -> Receipt:
        """Takes the place of the receipt once that is gone. It can only fail."""
        failure = Failure(
            kind=FailureKind.MISSING_RECEIPT,
            message=f"the receipt {self.id} is gone from the store",
            fix="put it back, or run the phase again; a plan is redone once its summary is deleted",
            exit_code=Exit.WRONG_MODEL,
        )
        return Receipt(**dict(self), outcome="failed", failure=failure, layers=blank_layers())

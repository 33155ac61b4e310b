"""What the gate answers."""

from collections.abc import Sequence

from attrs import define, field, frozen

from receipts.errors import BAD_DATA, NOT_PROVEN
from receipts.faults import Level
from receipts.schema import Failure, PhaseRecord, Receipt


@frozen
class Check:
    """The gate's answer for one run, one plan, or a phase's verifier."""

    name: str
    receipt: Receipt | None
    faults: Sequence[Failure]
    phase: PhaseRecord | None = None

    @property
    def passed(self) -> bool:
        return not self.faults


@define
class Verdict:
    require: Level
    checks: list[Check] = field(factory=list)
    passes: int = 0
    failures: int = 0
    unreadable: list[Failure] = field(factory=list)
    notes: list[str] = field(factory=list)

    @property
    def exit_code(self) -> int:
        if self.unreadable:
            return BAD_DATA
        return 0 if self.passes and not self.failures else NOT_PROVEN

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        """So that `if receipts.verify(...)` cannot pass a failure."""
        return self.passed

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(self, check: Check, listed: int | None = None) -> None:
        self.passes += check.passed
        self.failures += not check.passed
        if listed is None or (self.passes if check.passed else self.failures) <= listed:
            self.checks.append(check)

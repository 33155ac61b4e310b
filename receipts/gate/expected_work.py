"""What a set of receipts was meant to cover: each run, and each plan at its last attempt."""

from collections.abc import Iterator, Sequence

from attrs import define, field, frozen

from receipts.schema import PhaseRecord, Receipt

VERIFIER = None
"""The verifier's place among a phase's plans."""


@frozen
class Work:
    """One thing that must have passed."""

    receipts: Sequence[Receipt]
    """Its last attempt: none if that is missing, several if copies of it disagree."""
    phase: PhaseRecord | None = None
    plan: str | None = None
    expected_by: str | None = None
    """The last phase run that set out to do it."""
    unseen: Sequence[str] = ()
    """For the verifier, the plans that were done after it had run."""


@define
class PhaseLedger:
    """One phase's receipts, folded so that memory grows with its plans and not its attempts."""

    newest: PhaseRecord
    attempts: dict[str | None, list[Receipt]] = field(factory=dict)
    expected_by: dict[str | None, str] = field(factory=dict)

    def add(self, receipt: Receipt, phase: PhaseRecord) -> None:
        if phase.run_id > self.newest.run_id:
            self.newest = phase
        verifier = [VERIFIER] if phase.expects_verifier else []
        for plan in (*phase.expected, *verifier, phase.plan):
            if phase.run_id > self.expected_by.get(plan, ""):
                self.expected_by[plan] = phase.run_id
        kept = self.attempts.setdefault(phase.plan, [])
        if kept and _order(receipt) > _order(kept[0]):
            kept.clear()
        if not kept or _order(receipt) == _order(kept[0]):
            kept.append(receipt)

    def work(self, every_plan: Sequence[str] = (), *, one_agent: bool = False) -> Iterator[Work]:
        """`every_plan`, or else what the runs expected, less plans that were dropped since."""
        plans = {*every_plan} or {
            plan
            for plan, run in self.expected_by.items()
            if plan and (plan in self.newest.plans or run == self.newest.run_id)
        }
        if one_agent and set(self.attempts) == {VERIFIER}:
            plans.clear()
        yield from map(self._work, sorted(plans))
        if VERIFIER in (self.attempts if one_agent else self.expected_by) and not self._retried():
            yield self._work(VERIFIER)

    def _work(self, plan: str | None) -> Work:
        # An earlier success must not stand in for a later attempt whose receipt is gone.
        run = self.expected_by.get(plan)
        receipts = [r for r in self.attempts.get(plan, ()) if _order(r)[0] == run]
        unseen = self._done_after(receipts[0]) if plan is VERIFIER and receipts else []
        return Work(receipts, self.newest, plan, run, unseen)

    def _done_after(self, verifier: Receipt) -> list[str]:
        return sorted(
            plan
            for plan, (last, *_) in self.attempts.items()
            if plan and last.outcome == "succeeded" and _order(last) > _order(verifier)
        )

    def _retried(self) -> bool:
        """A phase run that was refused as a whole stops counting once another has started."""
        receipts = self._work(VERIFIER).receipts
        return (
            bool(receipts)
            and all(receipt.outcome == "refused" for receipt in receipts)
            and self.expected_by[VERIFIER] < self.newest.run_id
        )


def _order(receipt: Receipt) -> tuple[str, str]:
    return receipt.phase.run_id if receipt.phase else "", receipt.id

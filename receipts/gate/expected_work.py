"""Works out which plans a phase's runs were meant to do, and the last attempt at each."""

from collections.abc import Iterator, Sequence

from attrs import define, field, frozen

from receipts.schema import PhaseRecord, Receipt

VERIFIER = None
"""Stands for the verifier wherever a plan's id is expected."""


@frozen
class Work:
    """A single run, a plan, a verifier or a phase run as a whole that must have passed."""

    receipts: Sequence[Receipt]
    """Its last attempt: none if that is missing, several if copies of it disagree."""
    phase: PhaseRecord | None = None
    plan: str | None = None
    expected_by: str | None = None
    """The id of the last phase run that was meant to do it."""
    done_later: Sequence[str] = ()
    """For the verifier, the plans that were done after it had run."""


@define
class PhaseHistory:
    """The receipts of all runs of one phase, by plan."""

    newest: PhaseRecord
    """The record of the latest run; an agent's, if there is one."""
    attempts: dict[str | None, list[Receipt]] = field(factory=dict)
    expected_by: dict[str | None, str] = field(factory=dict)
    unfinished: dict[str, list[Receipt]] = field(factory=dict)
    """By run id, the receipts that say that a run as a whole did not end in order."""

    def add(self, receipt: Receipt, phase: PhaseRecord) -> None:
        if phase.whole_run:
            self.unfinished.setdefault(phase.run_id, []).append(receipt)
            return
        if self.newest.whole_run or phase.run_id > self.newest.run_id:
            self.newest = phase
        verifier = [VERIFIER] if phase.expects_verifier else []
        for plan in (*phase.expected, *verifier, phase.plan):
            if phase.run_id > self.expected_by.get(plan, ""):
                self.expected_by[plan] = phase.run_id
        self.attempts.setdefault(phase.plan, []).append(receipt)

    def work(self, every_plan: Sequence[str] = (), *, one_agent: bool = False) -> Iterator[Work]:
        """The plans in `every_plan`, then the verifier if a run expected one.

        By default, the plans that the runs expected and that are still in the phase. `one_agent`
        says that the receipts are of one agent only, so the other's work is not expected.
        """
        if (run := max(self.unfinished, default="")) >= self.newest.run_id:
            yield Work(self.unfinished[run], self.newest)
        plans = {*every_plan} or {
            plan
            for plan, by in self.expected_by.items()
            if plan and (plan in self.newest.plans or by == self.newest.run_id)
        }
        if one_agent and set(self.attempts) == {VERIFIER}:
            plans.clear()
        yield from map(self._work, sorted(plans))
        has_verifier = VERIFIER in (self.attempts if one_agent else self.expected_by)
        if has_verifier and not self._retried():
            yield self._work(VERIFIER)

    def _work(self, plan: str | None) -> Work:
        # An earlier success must not stand in for a later attempt whose receipt is gone.
        run = self.expected_by.get(plan)
        receipts = [r for r in self._last_attempt(plan) if r.phase and r.phase.run_id == run]
        done_later = self._done_after(receipts[0]) if plan is VERIFIER and receipts else []
        return Work(receipts, self.newest, plan, run, done_later)

    def _last_attempt(self, plan: str | None) -> list[Receipt]:
        attempts = self.attempts.get(plan, [])
        last = max(map(_order, attempts), default=None)
        return [receipt for receipt in attempts if _order(receipt) == last]

    def _done_after(self, verifier: Receipt) -> list[str]:
        last = {plan: max(attempts, key=_order) for plan, attempts in self.attempts.items() if plan}
        return sorted(
            plan
            for plan, receipt in last.items()
            if receipt.outcome == "succeeded" and _order(receipt) > _order(verifier)
        )

    def _retried(self) -> bool:
        """Whether the receipt in the verifier's place is a refusal that a later run replaces.

        A phase run that is refused as a whole leaves a receipt with no plan, as a verifier does.
        """
        receipts = self._work(VERIFIER).receipts
        return (
            bool(receipts)
            and all(receipt.outcome == "refused" for receipt in receipts)
            and self.expected_by[VERIFIER] < self.newest.run_id
        )


def _order(receipt: Receipt) -> tuple[str, str]:
    return receipt.phase.run_id if receipt.phase else "", receipt.id

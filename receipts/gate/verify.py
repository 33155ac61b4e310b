"""The gate: checks that all expected work succeeded, on the right model, with enough proof."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import define, evolve, field, frozen

from receipts.errors import Exit, FailureKind, ReceiptError
from receipts.gate.checkout_checks import checkout_fault
from receipts.gate.expected_work import PhaseHistory, Work
from receipts.gate.later_changes import LaterChanges
from receipts.gate.receipt_checks import (
    LEVELS,
    Caveat,
    Level,
    fault,
    first_fault,
    recorded_caveats,
    undeclared_equivalents,
)
from receipts.policy import breaches
from receipts.records import Failure, Policy
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.selection import Selection, parse_time
from receipts.storage.sources import Sources, is_id, select
from receipts.storage.store import ReceiptOrError, Store, matches_id, short_id

if TYPE_CHECKING:
    from receipts.gate.verifier_checks import Finding


@frozen
class Check:
    """The gate's answer for one run, one plan, or a phase's verifier."""

    name: str
    receipt: Receipt | None
    faults: Sequence[Failure]
    phase: PhaseRecord | None = None
    caveats: Mapping[Caveat, str] = field(factory=dict)
    """What a reader must know although it fails nothing."""

    @property
    def passed(self) -> bool:
        return not self.faults


@define
class Verdict:
    """The gate's answer for all the work. It is true only on a pass."""

    require: Level
    checks: list[Check] = field(factory=list)
    passes: int = 0
    failures: int = 0
    unreadable: list[Failure] = field(factory=list)
    notes: list[str] = field(factory=list)
    caveats: Counter[Caveat] = field(factory=Counter)
    """How many of the passes have each."""

    @property
    def exit_code(self) -> int:
        if self.unreadable:
            return Exit.BAD_DATA.value
        return Exit.DONE.value if self.passes and not self.failures else Exit.WRONG_MODEL.value

    @property
    def passed(self) -> bool:
        return self.exit_code == Exit.DONE

    def __bool__(self) -> bool:
        return self.passed

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(self, check: Check, listed: int | None = None) -> None:
        """Count the check, and list it unless `listed` checks with its result are listed."""
        self.passes += check.passed
        self.failures += not check.passed
        self.caveats.update(check.caveats.keys() if check.passed else ())
        if listed is None or (self.passes if check.passed else self.failures) <= listed:
            self.checks.append(check)


MAX_LISTED = 1000
"""How many passes, and how many failures, `verify` lists. It counts them all."""

PolicyOf = Callable[[str], Policy]


@frozen(kw_only=True)
class Gate:
    """The requirements that receipts are judged by."""

    require: Level = "command"
    scope: Selection = field(factory=Selection)
    policy: Policy | PolicyOf | None = None
    equivalent_models: Mapping[str, Sequence[str]] = field(factory=dict)
    project: Path | None = None
    """The checkout whose plans the receipts must match."""
    allow_absent_phases: bool = False
    """Whether a phase may be absent from the checkout. Its plans are then not compared."""
    plans: Sequence[str] = ()
    """The plans that the scope's phase has now; by default, those that its last run knew."""
    single_ids: Sequence[str] = ()
    """Ids of receipts to judge without the rest of their phase run."""

    def judge(self, entries: Iterable[ReceiptOrError], listed: int | None = None) -> Verdict:
        verdict = Verdict(self.require)
        phases: dict[str, list[Work]] = {}
        for work in self._work(entries, verdict):
            if work.phase:
                phases.setdefault(work.phase.directory, []).append(work)
            else:
                verdict.add(self._check(work, verdict), listed)
        changes = self._later_changes(phases.values())
        for works in phases.values():
            for check in self._phase_checks(works, changes, verdict):
                verdict.add(check, listed)
        if not (verdict.passes or verdict.failures or verdict.unreadable):
            fix = "run an agent first, widen the scope, or name the files or job log to read"
            none_found = fault(FailureKind.NO_RECEIPTS, "none were found", fix)
            verdict.add(Check("receipts", None, [none_found]))
        verdict.checks.sort(key=_sort_key)
        return verdict

    @property
    def _whole_phase(self) -> bool:
        return self.scope.phase is not None and self.scope.run is None

    def _work(self, entries: Iterable[ReceiptOrError], verdict: Verdict) -> Iterator[Work]:
        """The work to check. Missing and unreadable files go straight into the verdict."""
        histories: dict[str, PhaseHistory] = {}
        for entry in entries:
            if isinstance(entry, ReceiptError):
                if entry.failure.kind == FailureKind.MISSING_RECEIPT:
                    verdict.add(Check("receipts", None, [entry.failure]))
                else:
                    verdict.unreadable.append(entry.failure)
            elif not (phase := entry.phase):
                yield Work([entry])
            elif any(matches_id(entry.id, name) for name in self.single_ids):
                yield Work([entry], phase, phase.plan)
            else:
                histories.setdefault(phase.directory, PhaseHistory(phase)).add(entry, phase)
        for history in histories.values():
            every_plan = (self.plans or history.newest.plans) if self._whole_phase else ()
            yield from history.work(every_plan, one_agent=self.scope.agent is not None)

    def _later_changes(self, phases: Collection[list[Work]]) -> LaterChanges | None:
        receipts = (receipt for works in phases for work in works for receipt in work.receipts)
        return LaterChanges(self.project, receipts) if self.project and phases else None

    def _phase_checks(
        self, works: list[Work], changes: LaterChanges | None, verdict: Verdict
    ) -> list[Check]:
        """The checks of one phase, with what its files and its report in the checkout add."""
        checks, phase = [self._check(work, verdict) for work in works], works[0].phase
        if not (changes and phase and self._holds(phase)):
            return checks
        has_verifier = False
        for at, (work, check) in enumerate(zip(works, checks, strict=True)):
            if not (own := check.phase) or own.whole_run:
                continue
            if not work.plan:
                has_verifier = True
                checks[at] = self._with_report(work, check, changes, verdict)
            elif self._whole_phase and check.passed and (changed := changes.since_merge(own)):
                checks[at] = evolve(check, caveats={**check.caveats, Caveat.CHANGED: changed})
        if self._whole_phase and not (has_verifier or self.scope.agent):
            # The verifier's receipt may have been lost, or GSD may have written the report.
            found = self._judge_report(phase, None, changes)
            if found.failure:
                checks.append(Check("verifier", None, [found.failure], phase))
            for text in found.caveats.values():
                verdict.note(text)
        return checks

    def _with_report(
        self, work: Work, check: Check, changes: LaterChanges, verdict: Verdict
    ) -> Check:
        """The verifier's check, given its report. A person may have approved that since."""
        said = check.phase.verdict if check.phase else None
        if not (check.phase and (check.passed or said == "human_needed")):
            return check
        found = self._judge_report(check.phase, said, changes)
        if Caveat.APPROVED in found.caveats:
            check = self._check(evolve(work, receipts=[*map(_approved, work.receipts)]), verdict)
            check = evolve(check, receipt=work.receipts[0], phase=work.receipts[0].phase)
        # The report's own objection says more than the receipt's verdict does.
        others = [one for one in check.faults if one.kind != FailureKind.VERDICT]
        faults = [found.failure, *others] if found.failure else check.faults
        return evolve(check, faults=faults, caveats=found.caveats)

    def _judge_report(
        self, phase: PhaseRecord, said: str | None, changes: LaterChanges
    ) -> "Finding":
        from receipts.gate.verifier_checks import judge_report  # it loads the YAML library

        assert self.project
        return judge_report(self.project, phase, said, changes, strict=self._whole_phase)

    def _holds(self, phase: PhaseRecord) -> bool:
        """Whether the phase is in the checkout. Unlike `Path.is_dir`, this never raises."""
        return bool(self.project and os.path.isdir(self.project / phase.directory))  # noqa: PTH112

    def _check(self, work: Work, verdict: Verdict) -> Check:
        if not work.receipts:
            return Check(work.plan or "verifier", None, [_missing(work)], work.phase)
        checks = []
        for receipt in work.receipts:
            faults = self._faults(receipt, verdict)
            caveats = recorded_caveats(receipt.phase) if receipt.phase else {}
            checks.append(
                Check(work.plan or receipt.agent, receipt, faults, receipt.phase, caveats)
            )
        worst = min(checks, key=lambda check: check.passed)
        if worst.passed and work.done_later:
            return evolve(worst, faults=[_outdated(work)])
        return worst

    def _faults(self, receipt: Receipt, verdict: Verdict) -> list[Failure]:
        found = first_fault(receipt, self.require) or self._checkout_fault(receipt.phase, verdict)
        if found and receipt.outcome != "succeeded":
            return [found]
        if receipt.route and not receipt.route.cli_model:
            verdict.note(f"{receipt.agent} ran unpinned, so no model is proven for it")
        policy = self.policy(receipt.agent) if callable(self.policy) else self.policy
        return [
            *([found] if found else []),
            *undeclared_equivalents(receipt, self.equivalent_models),
            *(breaches(policy, receipt) if policy else []),
        ]

    def _checkout_fault(self, phase: PhaseRecord | None, verdict: Verdict) -> Failure | None:
        if not (phase and phase.plan):
            return None
        if self.project and (self._holds(phase) or not self.allow_absent_phases):
            return checkout_fault(self.project, phase)
        verdict.note(f"{phase.directory} is not here, so its plans were not checked for changes")
        return None


def verify(
    *sources: str | os.PathLike[str],
    project: str | os.PathLike[str] = ".",
    require: Level = "command",
    run: str | None = None,
    phase: str | int | None = None,
    agent: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    latest: bool | None = None,
    policy: Policy | PolicyOf | None = None,
    equivalent_models: Mapping[str, Sequence[str]] | None = None,
    plans: Sequence[str] = (),
) -> Verdict:
    """Judge the project's latest run or phase run, or else all that sources and scope select.

    `sources` are ids, receipt files, folders and job logs. `policy` is one `Policy`, or a function
    from an agent's name to its own. A run that counted two different models as one passes only if
    `equivalent_models` does too. Nothing is raised for a bad receipt: see `Verdict.exit_code`.
    """
    if require not in LEVELS:
        raise ValueError(f"require must be one of {', '.join(LEVELS)}, not {require!r}")
    phase = None if phase is None else str(phase)
    since, until = (None if when is None else parse_time(str(when)) for when in (since, until))
    scope = Selection(run=run, phase=phase, agent=agent, since=since, until=until)
    if latest is None:
        latest = not sources and scope == Selection()
    is_checkout = any(Path(project, name).exists() for name in (".git", ".planning"))
    gate = Gate(
        require=require,
        scope=scope,
        policy=policy,
        equivalent_models=equivalent_models or {},
        project=Path(project),
        allow_absent_phases=not (is_checkout and all(map(is_id, sources))),
        plans=plans,
        single_ids=named_ids(sources, scope),
    )
    return gate.judge(select(sources, Store(project), scope, only_latest=latest), MAX_LISTED)


def named_ids(sources: Sources, scope: Selection) -> list[str]:
    """The ids that the user gave, as sources or with `--run`."""
    return [str(name) for name in sources if is_id(name)] + ([scope.run] if scope.run else [])


def _approved(receipt: Receipt) -> Receipt:
    """A copy in which `human_needed` is a pass, so that all else in it is still judged."""
    if not (receipt.phase and receipt.phase.verdict == "human_needed"):
        return receipt
    phase = receipt.phase.model_copy(update={"verdict": "passed"})
    return receipt.model_copy(update={"phase": phase})


def _missing(work: Work) -> Failure:
    phase = work.phase.phase if work.phase else ""
    if work.expected_by:
        message = f"no receipt, though phase run {short_id(work.expected_by)} expected one"
        fix = f"run `modelbind execute-phase {phase}` again, or add the receipts of the other jobs"
    else:
        message = "no receipt: it has not run, or ran without modelbind"
        fix = f"run `modelbind execute-phase {phase}`, or verify a single run with --run"
    return fault(FailureKind.MISSING_RECEIPT, message, fix)


def _outdated(work: Work) -> Failure:
    phase = work.phase.phase if work.phase else ""
    message = f"the verifier ran before {', '.join(work.done_later)}, so its verdict does not count"
    fix = f"delete its report, and run `modelbind execute-phase {phase}` with workflow.verifier on"
    return fault(FailureKind.VERDICT, message, fix)


def _sort_key(check: Check) -> tuple[str, str]:
    """Phases first, their plans in the order given; then single runs by time."""
    if check.phase:
        return "", check.phase.directory
    return "~", check.receipt.id if check.receipt else ""

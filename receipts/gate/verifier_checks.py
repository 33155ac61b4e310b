"""Judges a phase's verification report, as it now stands in the checkout."""

from pathlib import Path

from attrs import Factory, frozen

from receipts.errors import BadDataError, FailureKind
from receipts.front_matter import status_in
from receipts.gate.later_changes import LaterChanges
from receipts.gate.receipt_checks import Caveat, fault
from receipts.gate.verification_report import path_in, standing
from receipts.records import Failure, Source
from receipts.reports.phrases import listed
from receipts.schema import PhaseRecord


@frozen
class Finding:
    failure: Failure | None = None
    caveats: dict[Caveat, str] = Factory(dict)


def judge_report(
    project: Path, phase: PhaseRecord, said: str | None, changes: LaterChanges, *, strict: bool
) -> Finding:
    """`said` is the verdict in the verifier's receipt, if there is one.

    `strict` says that the phase is judged as it is now, and not a run as it was.
    """
    report = path_in(project / phase.directory, phase.phase)
    again = f"run `modelbind execute-phase {phase.phase}` again"

    def objection(message: str, fix: str | None) -> Finding:
        if not strict and said != "human_needed":
            return Finding(caveats={Caveat.LAPSED: message})
        where = Source(file=f"{phase.directory}/{report.name}")
        return Finding(fault(FailureKind.VERDICT, message, fix, where))

    try:
        status, now = status_in(report), standing(project, report)
    except FileNotFoundError:
        message = f"{report.name} is not here, so what was verified is not known"
        return Finding(caveats={Caveat.UNCHECKED: message} if said else {})
    except (BadDataError, OSError) as error:
        why = error.failure.message if isinstance(error, BadDataError) else error.strerror
        return objection(f"the verifier's report cannot be read: {why}", f"mend it, or {again}")
    if not (status or said):  # a worksheet that is named like a report
        return Finding()
    if status == "human_needed":
        fix = "go through the checks in it, then set its status to passed"
        return objection("the verifier's report says human_needed", fix)
    if status != "passed":
        message = f"the verifier's report says {status or 'nothing of its status'}"
        return objection(message, f"resolve it, then {again}")

    caveats = {}
    is_approval = (now.verdict or said) == "human_needed"
    if is_approval:
        caveats[Caveat.APPROVED] = "the verifier said human_needed; this is a person's approval"
    if not now.names_content:
        if is_approval and (changed := changes.in_phase(phase)):
            return objection(f"the approval does not count: {listed(changed)} changed since", again)
        caveats[Caveat.UNCHECKED] = f"{report.name} may be out of date: {now.lapse}"
    elif now.lapse:
        authors = [changes.author(path, phase) for path in now.changed]
        later = [one.plan or "" for one in authors if one and one.directory != phase.directory]
        if is_approval or not later or len(later) < len(authors):
            return objection(
                f"the verification has lapsed: {now.lapse}", f"commit any changes, then {again}"
            )
        # Later phases build on this one. Their own verifiers speak for what they changed.
        caveats[Caveat.LAPSED] = (
            f"its verdict is of the phase before {listed(set(later))} changed {listed(now.changed)}"
        )
    return Finding(caveats=caveats)

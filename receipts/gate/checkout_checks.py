"""Compares receipts with the checkout, so that work which has since changed does not pass."""

import codecs
import hashlib
from pathlib import Path

from receipts.errors import BadDataError, FailureKind
from receipts.gate.receipt_checks import fault
from receipts.records import Failure, Source
from receipts.schema import PhaseRecord


def plan_hash(content: bytes) -> str:
    """SHA-256 without what a checkout or an editor adds: a BOM, CRLF, blank space at the ends."""
    lines = content.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    return hashlib.sha256(b"\n".join(line.rstrip() for line in lines)).hexdigest()


def checkout_fault(project: Path, phase: PhaseRecord) -> Failure | None:
    """A failure if the plan has changed since its run, or its summary is not in the checkout."""
    where = Source(file=phase.plan_file)
    try:
        plan = project / (phase.plan_file or "")
        same = plan.is_file() and plan_hash(plan.read_bytes()) == phase.plan_sha256
        # Look for the summary and not the commit: a squash or a shallow clone loses commits.
        merged = not phase.summary_file or (project / phase.summary_file).is_file()
    except OSError as error:
        return fault(
            FailureKind.PLAN_CHANGED, f"the plan cannot be read: {error.strerror}", None, where
        )
    if not same:
        fix = "restore the plan, or delete its summary and run the phase again"
        return fault(
            FailureKind.PLAN_CHANGED, "the plan has changed or gone since this run", fix, where
        )
    if not merged:
        message = f"the plan's work is not in this checkout: {phase.summary_file} is missing"
        return fault(FailureKind.UNMERGED, message, "merge the branch that holds it", where)
    return None


def verification_fault(project: Path, phase: PhaseRecord) -> Failure | None:
    """A failure if a verification report objects. The verifier's receipt may have been lost."""
    from receipts.front_matter import status_in  # it loads the YAML library

    fix = f"resolve it, then run `modelbind execute-phase {phase.phase}` again"
    for report in sorted((project / phase.directory).glob("*VERIFICATION.md")):
        where = Source(file=f"{phase.directory}/{report.name}")
        try:
            status = status_in(report)
        except BadDataError as error:
            message = f"the verifier's report cannot be read: {error.failure.message}"
            return fault(FailureKind.VERDICT, message, error.failure.fix, where)
        if status in ("gaps_found", "human_needed"):
            return fault(FailureKind.VERDICT, f"the verifier's report says {status}", fix, where)
    return None

"""Finds why one receipt does not pass, from its evidence and not its stored statuses."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Literal, get_args

from receipts.errors import Exit, FailureKind
from receipts.model_names import compare, equivalents_of
from receipts.proof import counted_as_bound, echo_gap, statuses
from receipts.records import Failure, Source
from receipts.reports import phrases
from receipts.reports.models_used import cannot_tell
from receipts.schema import PhaseRecord, Receipt
from receipts.storage.liveness import state

Level = Literal["resolver", "command", "wire"]
LEVELS: tuple[Level, ...] = get_args(Level)


class Caveat(StrEnum):
    """A way in which a pass is less than a plain one. The gate's last line counts each."""

    UNTESTED = "untested"
    UNKEPT = "with promises unkept or unchecked"
    EDITED = "edited after its agent"
    CHANGED = "changed since"
    APPROVED = "approved by a person"
    LAPSED = "lapsed"
    UNCHECKED = "not compared with the checkout"


def fault(kind: FailureKind, message: str, fix: str | None, where: Source | None = None) -> Failure:
    """A failure with the gate's exit code."""
    return Failure(kind=kind, message=message, fix=fix, where=where, exit_code=Exit.WRONG_MODEL)


def first_fault(receipt: Receipt, require: Level) -> Failure | None:
    """The receipt's most important failure. Any others mostly follow from it."""
    return next(_faults(receipt, require), None)


def recorded_caveats(phase: PhaseRecord) -> dict[Caveat, str]:
    """What a plan's own receipt says against taking its merge for a plain pass."""
    caveats = {}
    if phase.gate == "untested":
        caveats[Caveat.UNTESTED] = "merged untested: no test judged the work"
    if phase.unkept:
        caveats[Caveat.UNKEPT] = f"promises not kept or not checked: {'; '.join(phase.unkept)}"
    if phase.edited_later:
        files = phrases.listed(phase.edited_later)
        caveats[Caveat.EDITED] = f"edited after the agent ended, so by no proven model: {files}"
    return caveats


def undeclared_equivalents(
    receipt: Receipt, declared: Mapping[str, Sequence[str]]
) -> Iterator[Failure]:
    """A run's own config may have called two models one. The gate's config must agree."""
    bound = receipt.route.cli_model or "" if receipt.route else ""
    for name in counted_as_bound(receipt):
        if compare(bound, name, equivalents_of(bound, declared)) == "different":
            message = f"the run counted {name} as {bound}, and they are different models"
            fix = "if that is meant, list both under equivalent_models in the gate's --config"
            yield fault(FailureKind.CONTRADICTED, message, fix)


def _faults(receipt: Receipt, require: Level) -> Iterator[Failure]:
    found = statuses(receipt)
    if "contradicted" in found.values():
        yield _contradicted(receipt)
    if receipt.failure:
        yield receipt.failure
    if (phase := receipt.phase) and phase.whole_run:
        yield _unfinished_run(receipt, phase)
    if phrases.is_by_hand(receipt):
        message = "a person finished this plan, so its work is attributed to no model"
        fix = "to have a model do it, undo the work, delete its summary and run the phase again"
        yield fault(FailureKind.UNPROVEN, message, fix)
    if receipt.rehearsal or receipt.outcome == "previewed":
        what = FailureKind.REHEARSAL if receipt.rehearsal else FailureKind.PREVIEW
        yield fault(what, f"this is a {what}, which did no work", "run it for real")
    if receipt.outcome != "succeeded":
        now = state(receipt)
        wait = "wait for it; if its job is over, " if now == "running" else ""
        fix = f"{wait}run it again"
        yield fault(FailureKind(now), f"the run did not succeed: {now.replace('_', ' ')}", fix)
    if not receipt.cli.finished or receipt.cli.exit_code:
        yield fault(
            FailureKind.UNFINISHED, "marked as succeeded, but the CLI did not end cleanly", None
        )
    for level in LEVELS[: LEVELS.index(require) + 1]:
        if found[level] != "proven":
            yield _unproven(receipt, level)
    if receipt.phase:
        yield from _phase_faults(receipt.phase)


def _unfinished_run(receipt: Receipt, phase: PhaseRecord) -> Failure:
    now, again = state(receipt), f"run `modelbind execute-phase {phase.phase}` again"
    kind = FailureKind.UNFINISHED if now in ("succeeded", "previewed") else FailureKind(now)
    fix = f"wait for it; if its job is over, {again}" if now == "running" else again
    return fault(kind, f"the phase run has not ended in order: {now.replace('_', ' ')}", fix)


def _contradicted(receipt: Receipt) -> Failure:
    fix, where = "find what swaps the model with `modelbind doctor`", None
    if (recorded := receipt.failure) and recorded.exit_code == Exit.WRONG_MODEL:
        fix, where = recorded.fix or fix, recorded.where
    return fault(FailureKind.CONTRADICTED, phrases.contradiction(receipt) or "", fix, where)


def _unproven(receipt: Receipt, level: Level) -> Failure:
    if level != "wire":
        why, fix = "the receipt holds no evidence for it", "run it again through modelbind"
    elif not (receipt.route and receipt.route.cli_model):
        why, fix = "no model was pinned", "bind the agent to a model"
    elif not receipt.layers.wire.evidence.tapped:
        why, fix = "the run was not tapped", "run it with --proof wire"
        if receipt.phase:  # finished work is not done again
            fix = f"delete its {'summary' if receipt.phase.plan else 'report'}, and {fix}"
    elif doubt := cannot_tell(receipt):
        why, fix = f"the gate {doubt[0]}", f"{doubt[1]}, and run it again"
    elif echo := echo_gap(receipt):
        why, fix = echo, "upgrade the gateway"
    else:
        why = "the tap saw no answered main-loop call, or could not read one"
        fix = "see where the traffic goes with `modelbind doctor --rehearse`"
    return fault(FailureKind.UNPROVEN, f"{level} proof is required, but {why}", fix)


def _phase_faults(phase: PhaseRecord) -> Iterator[Failure]:
    resume = f"run `modelbind execute-phase {phase.phase}` again"
    if not phase.plan:
        if phase.verdict != "passed":
            message = f"the verifier's verdict is {phase.verdict or 'missing'}"
            again = f"for a new verdict, delete it and {resume}"
            fix = f"see the VERIFICATION.md in {phase.directory}; {again}"
            yield fault(FailureKind.VERDICT, message, fix)
    elif phase.gate == "failed":
        message = "the build or the tests failed on the merge"
        yield fault(FailureKind.GATE, message, f"fix them, then {resume}")
    elif not phase.merge_commit:
        yield fault(FailureKind.UNMERGED, "the plan's work was not merged", resume)

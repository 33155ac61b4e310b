"""Check an executor's work against its plan and its own summary."""

from collections.abc import Mapping

from attrs import evolve

from receipts.front_matter import decode, read
from receipts.gate.checkout_checks import plan_hash
from receipts.records import Source
from receipts.reports.phrases import listed
from router.engine.source import AgentWork, Review
from router.errors import BadDataError, FailureKind, ModelbindError, TryLaterError
from router.gsd.plans import Plan, is_planning, objection, read_plan, status_of
from router.gsd.summaries import Deviations

REMEDIES: dict[str, str] = {
    FailureKind.OVERREACH: "undo the change",
    FailureKind.SELF_CHECK: "finish the work and correct the summary",
    FailureKind.HALTED: "do what its summary asks for and remove `status: halted`",
    FailureKind.NO_SUMMARY: "finish the work and write the summary",
}


def review_plan(plan: Plan, work: AgentWork, summaries: Mapping[str, str]) -> Review:
    """Raise unless the work may be merged. `summaries` are those in the workspace, by plan."""
    summary = _require_summary(plan, work, summaries.get(plan.id))
    task, notes = evolve(plan.task, output=summary), []
    others = {path for name, path in summaries.items() if name != plan.id}
    if claims := [path for path in work.touched if _speaks_for_others(plan, work, path, others)]:
        message = f"it wrote {listed(claims)}, for work that is not its own"
        raise ModelbindError(FailureKind.OVERREACH, message)
    file = work.project / plan.front.file
    if plan.front.file in work.touched and file.is_file():  # the agent ticked its boxes
        task = evolve(task, sha256=plan_hash(file.read_bytes()))
        if _has_other_promises(plan, work):
            notes.append("it edited its plan's files or checks, and is held to the original ones")
    deviations = Deviations(decode(read(work.project / summary, summary)), task.files, work.project)
    return Review(task, notes, explains=deviations.explains)


def _has_other_promises(plan: Plan, work: AgentWork) -> bool:
    folder, _, name = plan.front.file.rpartition("/")
    try:
        return read_plan(work.project, folder, plan.id, name).promises != plan.promises
    except BadDataError:
        return True


def _require_summary(plan: Plan, work: AgentWork, summary: str | None) -> str:
    """The summary's path. Raises unless it is there and says nothing against the work."""
    if summary is None:
        did = "wrote no summary" if work.committed else "did nothing: no change, and no summary"
        raise ModelbindError(FailureKind.NO_SUMMARY, f"the agent {did} at {plan.task.output}")
    file, where = work.project / summary, Source(file=summary)
    if not decode(read(file, summary)).strip():
        raise ModelbindError(FailureKind.NO_SUMMARY, "the summary is empty", where=where)
    if status_of(file) == "halted":
        raise TryLaterError(FailureKind.HALTED, "the agent halted for a person", where=where)
    if problem := objection(file):
        raise ModelbindError(FailureKind.SELF_CHECK, f"it reports {problem}", where=where)
    return summary


def _speaks_for_others(plan: Plan, work: AgentWork, path: str, other_summaries: set[str]) -> bool:
    """Whether this file, once merged, would mark another plan as done or the phase as verified."""
    if path in other_summaries:
        return work.is_new(path)
    is_report = is_planning(path) and path.endswith("VERIFICATION.md")
    return is_report and not plan.task.lists(path) and status_of(work.project / path) == "passed"

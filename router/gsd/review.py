"""Check an executor's work against its plan and its own summary."""

from collections.abc import Mapping

from attrs import evolve

from receipts.front_matter import decode, read
from receipts.gate.checkout_checks import plan_hash
from receipts.records import Source
from receipts.reports.phrases import listed
from router.engine.source import AgentWork, Review
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.plans import Plan, is_planning, objection, status_of

REMEDIES: dict[str, str] = {
    FailureKind.OVERREACH: "undo the change",
    FailureKind.SELF_CHECK: "finish the work and correct the summary",
    FailureKind.HALTED: "do what its summary asks for and remove `status: halted`",
    FailureKind.NO_WORK: "do the work",
    FailureKind.NO_SUMMARY: "finish the work and write the summary",
}
_NOT_DONE = ("failed", "failure", "error", "blocked", "incomplete")


def review_plan(plan: Plan, work: AgentWork, summaries: Mapping[str, str]) -> Review:
    """Raise unless the work may be merged. `summaries` are those in the workspace, by plan."""
    task = evolve(plan.task, output=_require_summary(plan, work, summaries.get(plan.id)))
    others = {path for name, path in summaries.items() if name != plan.id}
    if claims := [path for path in work.touched if _speaks_for_others(plan, work, path, others)]:
        message = f"it wrote {listed(claims)}, for work that is not its own"
        raise ModelbindError(FailureKind.OVERREACH, message)
    notes = _require_work(plan, work)
    file = work.project / plan.front.file
    if plan.front.file in work.touched and file.is_file():  # the agent ticked its boxes
        task = evolve(task, sha256=plan_hash(file.read_bytes()))
    return Review(task, notes)


def _require_summary(plan: Plan, work: AgentWork, summary: str | None) -> str:
    """The summary's path. Raises unless it is there and says nothing against the work."""
    if summary is None:
        did = "wrote no summary" if work.committed else "did nothing: no change, and no summary"
        raise ModelbindError(FailureKind.NO_SUMMARY, f"the agent {did} at {plan.task.output}")
    file, where = work.project / summary, Source(file=summary)
    if not decode(read(file, summary)).strip():
        raise ModelbindError(FailureKind.NO_SUMMARY, "the summary is empty", where=where)
    if (status := status_of(file)) == "halted":
        raise TryLaterError(FailureKind.HALTED, "the agent halted for a person", where=where)
    if problem := objection(file) or (status in _NOT_DONE and f"status: {status}"):
        raise ModelbindError(FailureKind.SELF_CHECK, f"it reports {problem}", where=where)
    return summary


def _speaks_for_others(plan: Plan, work: AgentWork, path: str, other_summaries: set[str]) -> bool:
    """Whether this file, once merged, would mark another plan as done or the phase as verified."""
    if path in other_summaries:
        return work.is_new(path)
    is_report = is_planning(path) and path.endswith("VERIFICATION.md")
    return is_report and not plan.task.lists(path) and status_of(work.project / path) == "passed"


def _require_work(plan: Plan, work: AgentWork) -> list[str]:
    """Raise if only planning files changed, unless the work may have been there. Returns notes."""
    wanted = [path for path in plan.task.files if not (is_planning(path) or "*" in path)]
    if not wanted or not all(map(is_planning, work.committed)):
        return []
    if plan.deletes or any((work.project / path).exists() for path in wanted):
        return ["it changed nothing outside the planning folder"]
    message = f"the agent wrote a summary, but not {listed(wanted)}"
    raise ModelbindError(FailureKind.NO_WORK, message)

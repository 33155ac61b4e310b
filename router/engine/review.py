"""Judge an agent's work before it is merged."""

from pathlib import Path

from attrs import evolve

from receipts.front_matter import decode, read
from receipts.gate.checkout_checks import plan_hash
from receipts.reports.phrases import listed
from receipts.schema import Receipt, Source
from router.config.loader import Config
from router.config.locations import PROJECT_FILE
from router.engine.workspace.checkout import Checkout
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.plans import Plan, is_planning, objection, status_of

VERDICTS = ("passed", "human_needed", "gaps_found")
_NOT_DONE = ("failed", "failure", "error", "blocked", "incomplete")


def review_plan(config: Config, checkout: Checkout) -> tuple[Plan, list[str]]:
    """Raises unless the work may be merged. Returns the plan as it will be merged, and notes."""
    plan, project = checkout.plan, checkout.tree.project
    changed, deleted = _changes(checkout)
    shown = checkout.summaries().get(plan.id)
    if shown is None:
        did = "wrote no summary" if changed else "did nothing: no change, and no summary"
        raise ModelbindError(FailureKind.NO_SUMMARY, f"the agent {did} at {plan.output}")
    summary = project / shown
    if not decode(read(summary, shown)).strip():
        raise ModelbindError(
            FailureKind.NO_SUMMARY, "the summary is empty", where=Source(file=shown)
        )
    if (status := status_of(summary)) == "halted":
        raise TryLaterError(
            FailureKind.HALTED, "the agent halted for a person", where=Source(file=shown)
        )
    if problem := objection(summary) or (status in _NOT_DONE and f"status: {status}"):
        raise ModelbindError(
            FailureKind.SELF_CHECK, f"it reports {problem}", where=Source(file=shown)
        )
    if lost := [path for path in deleted if not plan.declares(path)]:
        raise ModelbindError(
            FailureKind.UNDECLARED_DELETION,
            f"it deleted {listed(lost)}, which the plan does not list",
            fix="if that is meant, add it to the plan's files_deleted",
        )
    if secrets := checkout.secrets_in_submodules():
        raise ModelbindError(
            FailureKind.SUBMODULE_SECRET,
            f"it committed a possible secret in a submodule: {listed(secrets)}",
            fix="if it is only a test's key, add it to the plan's files_modified",
        )
    touched = {*changed, *checkout.written_documents()}
    if settings := [p for p in touched if _is_config(config, p) and p not in plan.files]:
        raise ModelbindError(
            FailureKind.CONFIG_CHANGED,
            f"it changed {listed(settings)}, which decides how agents run",
            fix="if that is meant, add it to the plan's files_modified",
        )
    if claims := _claims_for_others(checkout, touched):
        raise ModelbindError(
            FailureKind.OVERREACH, f"it wrote {listed(claims)}, for work that is not its own"
        )
    notes = _require_work(plan, project, changed)
    if plan.file in touched and (project / plan.file).is_file():  # the agent ticked its boxes
        plan = evolve(plan, sha256=plan_hash((project / plan.file).read_bytes()))
    return evolve(plan, output=shown), notes


def review_verification(checkout: Checkout, receipt: Receipt) -> str:
    """The verdict, from a report that this run wrote."""
    report, where = checkout.tree.project / checkout.plan.output, Source(file=checkout.plan.output)
    if not report.is_file() or report.stat().st_mtime < receipt.started_at.timestamp():
        raise ModelbindError(
            FailureKind.NO_VERDICT, "the verifier did not write its report", where=where
        )
    verdict = status_of(report)
    if verdict not in VERDICTS:
        message = f"the report's status is {verdict or 'missing'}, not one of {', '.join(VERDICTS)}"
        raise ModelbindError(FailureKind.NO_VERDICT, message, where=where)
    return verdict


def _claims_for_others(checkout: Checkout, touched: set[str]) -> list[str]:
    """Merged, these would mark a plan as done, or the phase as verified, though neither ran."""
    plan, tree = checkout.plan, checkout.tree
    others = {path for name, path in checkout.summaries().items() if name != plan.id}
    claims = []
    for path in touched:
        if path in others and path not in checkout.note.get("lent", {}):
            if tree.ask("cat-file", "-e", f"{checkout.base()}:./{path}") is None:
                claims.append(path)
        elif is_planning(path) and path.endswith("VERIFICATION.md") and not plan.declares(path):
            claims += [path] if status_of(tree.project / path) == "passed" else []
    return claims


def _require_work(plan: Plan, project: Path, changed: list[str]) -> list[str]:
    """A summary alone may be honest, where the work was already there."""
    wanted = [path for path in plan.files if not (is_planning(path) or "*" in path)]
    if not wanted or not all(map(is_planning, changed)):
        return []
    if plan.deletes or any((project / path).exists() for path in wanted):
        return ["it changed nothing outside the planning folder"]
    raise ModelbindError(
        FailureKind.NO_WORK, f"the agent wrote a summary, but not {listed(wanted)}"
    )


def _changes(checkout: Checkout) -> tuple[list[str], list[str]]:
    """All changed paths, and those of them that are gone. A move to a listed path is no loss."""
    tree = checkout.tree
    span = f"{checkout.repo.layout.integration}...{checkout.branch}"
    fields = iter(tree.fields("diff", "--name-status", "-z", "--find-renames", span, "--"))
    changed, deleted = [], []
    for status in fields:
        changed.append(old := tree.local(next(fields)))
        if status[0] == "R":
            changed.append(tree.local(next(fields)))
        if status == "D" or (status[0] == "R" and not checkout.plan.declares(changed[-1])):
            deleted.append(old)
    return changed, deleted


def _is_config(config: Config, path: str) -> bool:
    template = config.settings.executor_prompt
    return (
        path == PROJECT_FILE
        or (is_planning(path) and path.endswith("/config.json"))
        or config.project / path in config.files
        or bool(template and Path(template) == Path(path))
    )

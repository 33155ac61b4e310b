"""The verifier's task, the review of its work, and whether an earlier verdict still holds."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from attrs import evolve

from receipts.gate import verification_report as reports
from receipts.records import Failure, Source
from receipts.reports.phrases import listed
from router.config.loader import Config
from router.engine.source import AgentWork, ProgressUpdate, Review, Unfinished
from router.engine.task import COMPLETE, VERIFICATION, Task, TaskKind, TaskState
from router.engine.workspace.layout import layout_of
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.covered_files import MAX_COVERED, covered_files, tracked_files
from router.gsd.phases import Phase
from router.gsd.plans import is_planning, status_of

VERDICTS = ("passed", "human_needed", "gaps_found")

# What test runners, builds and installers write, even where git tracks it.
_TOOL_OUTPUT = re.compile(
    r"(\.(log|py[co]|tsbuildinfo|db|sqlite3?|lockb?|\w*cache)|-lock\.(json|yaml))$"
    r"|^(\.coverage(\..*)?|coverage\.\w*(xml|json|out)|junit\.xml|go\.sum|next-env\.d\.ts)$"
)
_OUTPUT_FOLDER = re.compile(
    r"_?build|dist|out|target|obj|te?mp|logs?|htmlcov|\.(hypothesis|next|nox|tox|turbo)"
    r"|(.*[-_.])?(cache|coverage|output|reports?|results|artifacts|screenshots|snapshots__)"
)
_NOT_SOURCE = re.compile(
    r"(?!requirements|cmakelists).*\.(txt|md|csv|out|te?mp|bak|pid|prof|l?cov|info|png|jpg|pdf|o)"
    r"|.*(cov|out|report|result|junit|test).*\.(xml|json|html)"
)


def verifier_task(config: Config, phase: Phase) -> Task:
    """The verifier writes over the phase's report, if there is one."""
    return Task(
        id=VERIFICATION,
        agent="gsd-verifier",
        kind=TaskKind.VERIFY,
        file=phase.directory.relative_to(config.project).as_posix(),
        output=reports.path_in(phase.directory, phase.number)
        .relative_to(config.project)
        .as_posix(),
    )


def standing_verdict(
    config: Config, key: str, verifier: Task, plans: list[TaskState], unfinished: Unfinished
) -> tuple[str | None, list[str]]:
    """The verdict of the report in the checkout, if it covers all the work; and notices."""
    layout, report = layout_of(config, key), config.project / str(verifier.output)
    has_newer_work = bool(unfinished.merged) or layout.branch(verifier.id) in unfinished.branches
    if has_newer_work or not all(state.status in COMPLETE for state in plans):
        return None, []
    if (status := status_of(report)) != "passed":
        return status if status in VERDICTS else None, []
    standing = reports.standing(config.project, report)
    if standing.lapse:
        return None, [f"{report.name} does not count: {standing.lapse}"]
    is_approval = standing.verdict == "human_needed"
    return status, [f"{report.name} passes by a person's approval"] * is_approval


def keeping_verdict(config: Config, verifier: Task, update: ProgressUpdate) -> ProgressUpdate:
    """The update, extended so that it does not end a pass which an earlier report gives.

    GSD's verifier puts REQUIREMENTS.md in its fingerprint, and the update ticks that file.
    """
    project, path = config.project, str(verifier.output)
    named = reports.files_named_in(project / path)
    if named.isdisjoint(update.paths):
        return update
    now = reports.standing(project, project / path)
    if now.lapse or now.verdict:
        return update
    code = [name for name in named if not is_planning(name)]
    report = reports.naming(project, path, "passed", code, project)

    def rewrite(files: Mapping[str, bytes]) -> dict[str, bytes]:
        others = {name: content for name, content in files.items() if name != path}
        return {**update.rewrite(others), **({path: report} if path in files else {})}

    return evolve(update, paths=[*update.paths, path], rewrite=rewrite)


def review_verifier(
    config: Config, key: str, verifier: Task, plans: Sequence[Task], work: AgentWork
) -> Review:
    """Raise unless the verifier judged the work as it stands. Its report then names that work."""
    verdict, path = _new_verdict(verifier, work), str(verifier.output)
    if claims := [one for one in work.touched if one != path and _speaks_for_others(one)]:
        message = f"the verifier wrote {listed(claims)}, which it was only to read"
        raise ModelbindError(FailureKind.OVERREACH, message)
    layout = layout_of(config, key)
    tracked = tracked_files(config, layout.branch(verifier.id))
    outside = {one for one in work.touched if not is_planning(one)}
    # Gaps stay gaps. But a person can turn `human_needed` into a pass.
    if (changes := code_changes(outside, tracked, plans)) and verdict != "gaps_found":
        raise ModelbindError(
            FailureKind.OVERREACH,
            f"the verifier changed {listed(changes)}, so its verdict is not of the merged work",
            fix="if that mended a fault, make the change on your branch; if the tests write "
            "those files, have git ignore them; then run the command again",
        )
    covered = [
        one
        for one in covered_files(config, layout, verifier, plans, work.project, tracked)
        if one not in outside
    ]
    notes = [f"not merged, since a verifier changes no code: {listed(outside)}"] * bool(outside)
    if len(covered) > MAX_COVERED:
        notes.append(f"the report names only {MAX_COVERED:,} of the phase's {len(covered):,} files")
    report = reports.naming(work.project, path, verdict, covered[:MAX_COVERED], config.project)
    return Review(verifier, notes, verdict, judged=covered, rewritten={path: report})


def code_changes(
    touched: Collection[str], tracked: Collection[str], plans: Sequence[Task]
) -> list[str]:
    """Those of the verifier's files that are not mere by-products of running the project."""
    folders = {folder for path in tracked for folder in PurePosixPath(path).parents}
    promised = {path for plan in plans for path in plan.files}

    def by_product_in(path: str) -> bool:
        file = PurePosixPath(path)
        if path in promised and path not in tracked:
            return False
        if _TOOL_OUTPUT.search(file.name):
            return True
        new_folders = (folder.name for folder in file.parents if folder not in folders)
        is_output = any(map(_OUTPUT_FOLDER.fullmatch, new_folders))
        return path not in tracked and (is_output or bool(_NOT_SOURCE.fullmatch(file.name.lower())))

    return sorted(path for path in touched if not by_product_in(path))


def _speaks_for_others(path: str) -> bool:
    """Whether this is a plan, a summary or a verification report."""
    name = PurePosixPath(path).name
    return is_planning(path) and (reports.is_document(name) or name.endswith(reports.SUFFIX))


def _new_verdict(verifier: Task, work: AgentWork) -> str:
    """The verdict of the report that the verifier has just written. Raises if there is none."""
    report, where = work.project / str(verifier.output), Source(file=verifier.output)
    if not report.is_file() or report.stat().st_mtime < work.started:
        message = "the verifier did not write its report"
        raise ModelbindError(FailureKind.NO_VERDICT, message, where=where)
    verdict = status_of(report)
    if verdict not in VERDICTS:
        message = f"the report's status is {verdict or 'missing'}, not one of {', '.join(VERDICTS)}"
        raise ModelbindError(FailureKind.NO_VERDICT, message, where=where)
    return verdict


def failure_of(verifier: Task, verdict: str) -> Failure | None:
    where = Source(file=verifier.output)
    if verdict == "gaps_found":
        message = "the verifier found gaps"
        fix = "plan their closure with GSD, then run this with --gaps-only"
        return ModelbindError(FailureKind.GAPS_FOUND, message, fix=fix, where=where).failure
    if verdict == "passed":
        return None
    message = "the verifier needs a person to check the work"
    fix = "go through the checks in its report, then set its status to passed"
    return TryLaterError(FailureKind.NEEDS_PERSON, message, fix=fix, where=where).failure

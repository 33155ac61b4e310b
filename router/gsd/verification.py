"""The verifier's task, its verdict, and whether an earlier verdict still covers the phase."""

from collections.abc import Mapping
from pathlib import Path

from receipts.records import Failure, Source
from router.config.loader import Config
from router.engine.source import AgentWork, Unfinished
from router.engine.task import COMPLETE, VERIFICATION, Task, TaskKind, TaskState
from router.engine.workspace.layout import TASK_TRAILER, layout_of
from router.errors import FailureKind, ModelbindError, TryLaterError
from router.gsd.phases import Phase
from router.gsd.plans import names_in, status_of
from router.system.git import try_git

VERDICTS = ("passed", "human_needed", "gaps_found")


def verifier_task(config: Config, phase: Phase) -> Task:
    """The verifier writes over the phase's report, if there is one."""
    reports = sorted(name for name in names_in(phase.directory) if name.endswith("VERIFICATION.md"))
    usual = f"{phase.number}-VERIFICATION.md"
    folder = phase.directory.relative_to(config.project).as_posix()
    return Task(
        id=VERIFICATION,
        agent="gsd-verifier",
        kind=TaskKind.VERIFY,
        file=folder,
        output=f"{folder}/{usual if usual in reports or not reports else reports[0]}",
    )


def standing_verdict(
    config: Config, key: str, verifier: Task, plans: list[TaskState], unfinished: Unfinished
) -> tuple[str | None, list[str]]:
    """The verdict of the report in the checkout, if it covers all the work; and notices."""
    layout, report = layout_of(config, key), config.project / str(verifier.output)
    has_newer_work = bool(unfinished.merged) or layout.branch(verifier.id) in unfinished.branches
    if has_newer_work or not all(state.status in COMPLETE for state in plans):
        return None, []
    verdict = status_of(report)
    if verdict == "passed" and _is_outdated(report, layout.key, config.environ):
        return None, [f"{report.name} does not count: a plan was merged after it was written"]
    return verdict, []


def new_verdict(verifier: Task, work: AgentWork) -> str:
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


def _is_outdated(report: Path, key: str, environ: Mapping[str, str]) -> bool:
    """Whether git's history shows a plan that was merged or summarised after the report."""

    def ask(*args: str) -> list[str]:
        return try_git(report.parent, *args, environ=environ).stdout.split()

    def newest(*which: str) -> list[str]:
        return ask("log", "-1", "--no-show-signature", "--format=%H", "--basic-regexp", *which)

    merges = f"--grep=^{TASK_TRAILER}: {key}/"
    # A verifier may well write the same report again, so its merge counts as well as the file.
    later = ["HEAD", "--not", *newest(f"{merges}{VERIFICATION}$")]
    if ask("ls-files", report.name) and not ask("diff", "--name-only", "HEAD", "--", report.name):
        later += newest("--", report.name)
    else:
        later.append(f"--since=@{int(report.stat().st_mtime)}")
    # Work that was squashed, or done without modelbind, shows only by its summary.
    new_summaries = ("--find-renames", "--diff-filter=A", *later, "--", "*SUMMARY.md")
    return bool(newest(merges, *later) or newest(*new_summaries))

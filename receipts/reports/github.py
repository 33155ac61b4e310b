"""GitHub Actions: annotations for the log, and the step summary."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from receipts.gate.verify import Check
from receipts.records import Failure, Source
from receipts.redaction.terminal import one_line
from receipts.reports import markdown, phrases, summary
from receipts.reports.model import ReportData, caveats, headline, title

MAX_ERRORS = 10  # GitHub shows no more for one step
MAX_SUMMARY_BYTES = 1 << 20  # a larger one is dropped whole
_CUT = "\nCut to fit. `modelbind receipts report --format html` shows everything.\n"
_ABOUT_THE_BINDING = ("contradicted", "policy", "unproven", "unknown-model")


def publish(report: ReportData, project: Path, environ: Mapping[str, str] = os.environ) -> str:
    """Append to the step summary, if there is one, and return the text for the log."""
    if name := environ.get("GITHUB_STEP_SUMMARY"):
        with Path(name).open("ab") as file:
            file.write(step_summary(report, MAX_SUMMARY_BYTES - file.tell()))
    workspace = Path(environ.get("GITHUB_WORKSPACE") or project).resolve()
    return "\n".join([*annotations(report, project, workspace), summary.render(report)])


def step_summary(report: ReportData, room: int) -> bytes:
    """The Markdown report, cut between lines to fit in `room` bytes."""
    text = f"\n{markdown.render(report)}\n".encode()
    if len(text) <= room:
        return text
    whole_lines = text[: text.rfind(b"\n", 0, max(room - len(_CUT), 0)) + 1]
    return whole_lines + _CUT.encode() if whole_lines else b""


def annotations(report: ReportData, project: Path, workspace: Path) -> Iterator[str]:
    """A workflow command for each failure, or one notice if there is none; then the caveats."""
    verdict = report.verdict
    errors = [
        _error(title(check), fault, _position(_blame(check, fault), project, workspace))
        for check in verdict.checks
        for fault in check.faults
    ]
    errors += [_error("unreadable receipt", fault, {}) for fault in verdict.unreadable]
    if len(errors) > MAX_ERRORS:
        more = f"{len(errors) - MAX_ERRORS + 1} more problems are in the log and the summary"
        errors[MAX_ERRORS - 1 :] = [_command("error", [more], {"title": "modelbind"})]
    yield from errors or [_command("notice", [headline(verdict)], {"title": "modelbind"})]
    if lines := caveats(verdict):
        yield _command("warning", lines, {"title": "modelbind"})


def _blame(check: Check, fault: Failure) -> Source | None:
    """The place to annotate: the config line if the model is at fault, else the plan."""
    receipt = check.receipt
    binding = receipt.binding.where if receipt and receipt.binding else None
    plan = Source(file=receipt.phase.plan_file) if receipt and receipt.phase else None
    places = (binding, plan) if fault.kind in _ABOUT_THE_BINDING else (plan, binding)
    return next((place for place in (fault.where, *places) if place and place.file), None)


def _position(where: Source | None, project: Path, workspace: Path) -> dict[str, str]:
    """An annotation's file and line. Its path is from the repository's root, not the project's."""
    if not (where and where.file) or where.file.startswith("~"):
        return {}
    path = Path(os.path.normpath(project.resolve() / where.file))
    if not path.is_relative_to(workspace):
        return {}
    return {"file": path.relative_to(workspace).as_posix(), "line": str(where.line or 1)}


def _error(heading: str, fault: Failure, position: dict[str, str]) -> str:
    return _command("error", phrases.problem_and_fix(fault), {**position, "title": heading})


def _command(name: str, lines: list[str], properties: dict[str, str]) -> str:
    listed = ",".join(
        f"{key}={_escape(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{name} {listed}::{'%0A'.join(map(_escape, lines))}"


def _escape(text: str) -> str:
    return one_line(text).replace("%", "%25")

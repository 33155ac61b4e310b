"""The result of a phase: a closing table for people, and a JSON document."""

import sys
from collections.abc import Mapping
from typing import Any

from receipts.records import Failure, Record
from receipts.redaction.redact import redact, redacted
from receipts.redaction.terminal import one_line
from receipts.reports import phrases
from receipts.reports.models_used import remarks
from receipts.reports.text import field, table
from router.cli.common import explain, printable
from router.engine.report import Report
from router.engine.task import COMPLETE, Status, TaskState

HEADER = ("plan", "result", "lane", "model", "proof", "time", "tokens")


def summarize(report: Report, to_stderr: bool = False) -> None:
    rows = [row for state in report.tasks for row in _rows(state)]
    done = sum(state.status in COMPLETE for state in report.plans)
    facts = [f"{done} of {phrases.count(len(report.plans), 'plan')} done"]
    untested = sum(state.result == "untested" for state in report.plans)
    facts += [f"{untested} untested"] if untested else []
    facts += [f"verdict {report.verdict}"] if report.verdict else []
    facts += [f"tokens {phrases.tokens(report.usage)}"] if report.usage else []
    facts += [f"estimated cost {phrases.cost(report.cost)}"] if report.cost else []
    models = dict.fromkeys(
        field(state.id, remark)
        for state in report.tasks
        for receipt in state.receipts
        for remark in remarks(receipt)
    )
    blocks = (
        table(HEADER, rows, fold=3),
        "\n".join(models),
        "\n".join(field(state.id, one_line(it)) for state in report.plans for it in state.unkept),
        f"Phase {report.name}: {'; '.join(facts)}",
    )
    text = "\n\n".join(filter(None, blocks))
    print(printable(text), file=sys.stderr if to_stderr else sys.stdout, flush=True)
    for state in report.tasks:
        # One that waits for a failed plan has nothing to add.
        if (
            state.selected
            and state.failure
            and (state.failure.fix or state.status != Status.BLOCKED)
        ):
            explain(_about(state.id, state.failure))
    if report.failure:
        explain(report.failure)


def document(report: Report, environ: Mapping[str, str]) -> dict[str, Any]:
    """What `--json` prints, redacted."""
    return {
        "phase": report.name,
        "run_id": report.run_id,
        "jobs": report.jobs,
        "branch": report.target_branch,
        "commands": {name: redact(one.command, environ) for name, one in report.commands.items()},
        "provided": list(report.provided),
        "critical_path": list(report.critical_path),
        "plans": [_task_document(state, environ) for state in report.plans],
        "verifier": report.verifier and _task_document(report.verifier, environ),
        "verdict": report.verdict,
        "usage": _dump(report.usage),
        "cost": _dump(report.cost),
        "failure": _failure(report.failure, environ),
        "notices": [redact(notice, environ) for notice in report.notices],
    }


def _task_document(state: TaskState, environ: Mapping[str, str]) -> dict[str, Any]:
    # Work that is judged again keeps its model, and work that a person finished has none.
    route = state.receipt and state.receipt.route
    planned = None if state.result else state.model or None
    return {
        "id": state.id,
        "status": state.status,
        "wave": state.task.wave,
        "file": state.task.file,
        "waits_for": list(state.waits_for),
        "why": state.waits_for,
        "lane": route.lane if route else state.lane or None,
        "model": route.cli_model if route else planned,
        "command": state.command or None,
        "in_place": state.in_place,
        "gate": state.gate,
        "checks": [
            {"command": redact(it.command, environ), "step": it.step, "skipped": it.skipped or None}
            for it in state.task.checks
        ],
        "unkept": list(state.unkept),
        "failure": _failure(state.failure, environ),
        "notes": [redact(note, environ) for note in state.notes],
        "receipt": _dump(state.receipt and redacted(state.receipt, environ)),
    }


def _failure(failure: Failure | None, environ: Mapping[str, str]) -> dict[str, Any] | None:
    if failure is None:
        return None
    return failure.model_dump(mode="json") | {"message": redact(failure.message, environ)}


def _dump(record: Record | None) -> dict[str, Any] | None:
    return record.model_dump(mode="json") if record else None


def _rows(state: TaskState) -> list[tuple[str, ...]]:
    """A row of the table for each attempt at the task."""
    result = state.result if state.result not in (None, "passed") else state.status
    rows: list[tuple[str, ...]] = []
    for receipt in state.receipts:
        used = receipt.usage and receipt.usage.input_tokens + receipt.usage.output_tokens
        rows.append(
            (
                state.id,
                str(result) if receipt is state.receipt else receipt.outcome,
                state.lane if state.is_external else phrases.lane(receipt),
                phrases.model(receipt),
                phrases.proof(receipt),
                phrases.duration(receipt.duration_s),
                f"{used:,}" if used else phrases.NOTHING,
            )
        )
    return rows or [(state.id, state.status, *[phrases.NOTHING] * (len(HEADER) - 2))]


def _about(plan: str, failure: Failure) -> Failure:
    message = f"{plan}: {phrases.problem(failure)}"
    return failure.model_copy(update={"message": message, "where": None})

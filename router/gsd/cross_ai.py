"""GSD's whole-plan fallback: pipe the plan to a command, and keep its output as the summary."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryFile

from receipts.proof import assess
from receipts.schema import Failure, Receipt
from receipts.storage.liveness import this_process
from receipts.storage.store import Store
from router.config.loader import Config
from router.engine.shell import shell
from router.errors import Exit, FailureKind, failure
from router.gsd.plans import Plan
from router.runs.prepare import draft_receipt
from router.runs.request import Request


async def run_cross_ai(config: Config, request: Request, plan: Plan) -> Receipt:
    """The receipt has no binding and no route: nothing is known of the model."""
    assert request.cwd
    workflow, receipt, started = config.settings.workflow, draft_receipt(request), time.monotonic()
    receipt.process = this_process()
    receipt.notes.append("ran workflow.cross_ai_command, so no model is claimed")
    store, summary = Store(config.project), Path(request.cwd, plan.output)
    store.save(assess(receipt), config.environ)
    receipt.outcome, receipt.failure = "interrupted", failure(FailureKind.INTERRUPTED)
    try:
        with TemporaryFile() as task, TemporaryFile() as answer:
            task.write(f"{request.prompt}\n".encode() + Path(request.cwd, plan.file).read_bytes())
            task.seek(0)
            before = summary.exists() and summary.stat().st_mtime_ns
            ended = await shell(
                workflow.cross_ai_command or "",
                Path(request.cwd),
                config.environ,
                workflow.cross_ai_timeout,
                stdin=task,
                stdout=answer,
            )
            receipt.cli.exit_code = ended.code
            if ended.code != 0:
                message = f"the cross-AI command {ended}"
                receipt.failure = Failure(
                    kind=FailureKind.CROSS_AI, message=message, exit_code=Exit.FAILED
                )
                receipt.outcome = "timed_out" if ended.code is None else "failed"
                return receipt
            if before == (summary.exists() and summary.stat().st_mtime_ns):
                answer.seek(0)
                with summary.open("wb") as file:
                    shutil.copyfileobj(answer, file)
        receipt.outcome, receipt.failure, receipt.cli.finished = "running", None, True
        return receipt
    finally:
        receipt.duration_s = round(time.monotonic() - started, 3)
        store.save(receipt, config.environ)

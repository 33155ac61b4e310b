"""A dry run: the code of a real run, stopping before its first effect."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen

from receipts.proof import assess
from receipts.redaction.redact import redact
from receipts.schema import Receipt
from router.config.loader import Config
from router.errors import ModelbindError
from router.lanes.prompt import PROMPT_FILE
from router.runs.attachments.attach import preview_launch
from router.runs.prepare import draft_receipt, prepare, record_command
from router.runs.proof_plan import plan_proof
from router.runs.request import Request
from router.system.environment import MARKER, with_changes

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|CUSTOM_HEADERS", re.IGNORECASE)


@frozen(kw_only=True)
class Preview:
    """The command that a run would start."""

    receipt: Receipt
    argv: tuple[str, ...]
    cwd: Path
    prompt_passed_by: str
    """How the prompt reaches the CLI."""
    files: tuple[Path, ...]
    """The private files that would be written for the CLI."""
    may_write_in: tuple[Path, ...] | None
    """The folders that the agent would be confined to, besides the CLI's own state."""
    _before: Mapping[str, str] = field(repr=False)
    _after: Mapping[str, str] = field(repr=False)

    @property
    def display(self) -> str:
        """The command as a shell would take it."""
        return shlex.join(self.argv)

    @property
    def env(self) -> dict[str, str | None]:
        """What differs from the caller's environment, with secrets hidden. None is unset."""
        before, after = self._before, self._after
        names = sorted({*before, *after} - {MARKER})
        return {name: _shown(name, after) for name in names if before.get(name) != after.get(name)}


def preview_run(config: Config, request: Request, *, check: bool = False) -> Preview:
    """Raises the refusal that a real run would end with. `check` adds preflight."""
    receipt = draft_receipt(request)
    try:
        return _preview(config, request, receipt, check)
    except ModelbindError as error:
        receipt.outcome, receipt.failure = "refused", error.failure
        error.receipt = assess(receipt)
        raise


def _preview(config: Config, request: Request, receipt: Receipt, check: bool) -> Preview:
    prepared = prepare(config, request, receipt)
    if check:
        from router.runs.preflight import preflight

        receipt.cli.version = preflight(config, prepared).version
    plan = plan_proof(config, request, prepared)
    receipt.notes += plan.notes
    launch = preview_launch(config, prepared, plan, request.rehearse)
    command = prepared.route.adapter.command(launch)
    record_command(command, receipt)
    receipt.outcome = "previewed"
    by = "a private file" if launch.scratch / PROMPT_FILE in command.files else "stdin"
    return Preview(
        receipt=assess(receipt),
        argv=command.argv,
        cwd=launch.cwd,
        prompt_passed_by=by,
        before=config.environ,
        after=with_changes(launch.environ, command.env),
        files=tuple(command.files),
        may_write_in=launch.area.folders() if launch.area else None,
    )


def _shown(name: str, environ: Mapping[str, str]) -> str | None:
    if name not in environ:
        return None
    return "(hidden)" if SECRET_NAME.search(name) else redact(environ[name], environ)

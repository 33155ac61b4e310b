"""Probe Hermes: a scripted parent delegates on marker models, and we see what each child sends."""

import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from receipts.proof import assess
from receipts.records import Failure
from receipts.schema import ChildEvidence, Receipt
from router.errors import Exit, FailureKind
from router.lanes.base import Host
from router.lanes.hermes import delegation
from router.lanes.routing import Lane
from router.runs.attachments.temp_home import temp_home
from router.runs.preflight import Installed
from router.runs.prepare import draft_receipt
from router.runs.request import Request
from router.runs.scratch import write_command_files
from router.scripted.provider import ModelRequest, ScriptedProvider, Step
from router.system.environment import marked, with_changes
from router.system.processes import end_marked

TIMEOUT_SECONDS = 90
PARENT = "probe-parent"
# Each name is both a child's goal and the model that is asked for it.
SINGLE, BATCH = MARKERS = ("probe-single-child", "probe-batch-child")

_PARENT_STEPS = (
    Step(tool=delegation.TOOL, input=delegation.single(SINGLE, SINGLE)),
    Step(tool=delegation.TOOL, input=delegation.batch([delegation.single(BATCH, BATCH)])),
    # Children run in the background, and `chat` would exit without waiting for them.
    Step(delay=TIMEOUT_SECONDS),
)


def probe(lane: Lane, hermes: Installed, environ: Mapping[str, str]) -> Receipt:
    receipt = draft_receipt(Request(agent="delegation-probe", prompt=PARENT, rehearse=True))
    requests = _observe(lane, hermes.path, environ, receipt.id)
    seen = _children(requests)
    marker = next((marker for marker in MARKERS if seen.get(marker) != marker), SINGLE)
    receipt.cli.version = hermes.version
    receipt.layers.child.evidence = ChildEvidence(
        channel=delegation.CHANNEL,
        cli_version=hermes.version,
        requested_model=marker,
        observed_model=seen.get(marker),
    )
    problems = []
    if requests and not any(delegation.offers_model(request.body) for request in requests):
        problems.append(f"{delegation.TOOL} lists no model parameter")
    if marker not in seen:
        problems.append("no request of a child was seen")
    elif seen[marker] != marker:
        model = "its parent's model" if seen[marker] == PARENT else seen[marker]
        problems.append(f"a child that was given a model ran on {model}")
    receipt.outcome = "failed" if problems else "succeeded"
    if problems:
        receipt.failure = Failure(
            kind=FailureKind.MISSING_RUNTIME_BINDING_CHANNEL,
            message=f"in Hermes {hermes.version}, {', and '.join(problems)}",
            fix=f"bind agents to {lane.spec.prefix}<model>, which gives each a Hermes of its own",
            exit_code=Exit.WRONG_MODEL,
        )
    return assess(receipt)


def _observe(
    lane: Lane, program: str, environ: Mapping[str, str], run_id: str
) -> list[ModelRequest]:
    bare = {name: environ[name] for name in ("HOME", "PATH", "LANG") if name in environ}
    with (
        tempfile.TemporaryDirectory(prefix="modelbind-", ignore_cleanup_errors=True) as folder,
        temp_home(bare, Path(folder)) as scratch,
        ScriptedProvider(lambda asked: Step() if _marker(asked) else _PARENT_STEPS) as provider,
    ):
        offline = lane.spec.load_scripted().offline(
            Host(cwd=Path(folder), environ=scratch), provider.url
        )
        write_command_files(offline)
        with subprocess.Popen(
            [program, *delegation.parent_arguments(PARENT, PARENT)],
            cwd=folder,
            env=marked(with_changes(scratch, offline.env), run_id),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                _wait_for_children(process, provider.requests)
            finally:
                end_marked(run_id, process.pid)
        return list(provider.requests)


def _wait_for_children(process: subprocess.Popen[bytes], requests: list[ModelRequest]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(_children(requests)) < len(MARKERS) and time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
            return


def _children(requests: list[ModelRequest]) -> dict[str, str | None]:
    """Return the model of each child's first request, by marker."""
    return {marker: asked.model for asked in reversed(requests) if (marker := _marker(asked))}


def _marker(request: ModelRequest) -> str | None:
    """Return the sending child's marker, or None for the parent, whose prompt may quote one."""
    if PARENT in request.prompt:
        return None
    return next((marker for marker in MARKERS if marker in request.prompt), None)

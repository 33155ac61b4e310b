"""GSD's cross-AI fallback: pipe a plan to a command, and keep its output as the summary."""

import shutil
from pathlib import Path
from tempfile import TemporaryFile

from receipts.records import Failure
from receipts.storage.liveness import this_process
from router.config.loader import Config
from router.config.locations import home
from router.engine.binder import Options
from router.engine.task import Task
from router.errors import ConfigError, DeniedError, Exit, FailureKind
from router.events import Watch
from router.runs.confine import (
    HOW_TO_WIDEN,
    Confinement,
    area_of,
    confine,
    shows_refused_write,
    with_cli_state,
)
from router.runs.prepare import prepare
from router.runs.request import Request, Run
from router.runs.runner import recording, save
from router.system.shell import ShellResult, run_shell

# The command is usually one of these CLIs, or one that has a lane.
_OTHER_CLIS_STATE = (".gemini", ".qwen", ".local/share/opencode", ".local/state/opencode")


def cross_ai_command(config: Config, task: Task, options: Options, is_pinned: bool) -> str:
    """The configured command. Raises if it may not be used for this task."""
    if is_pinned:  # a binding that is refused stays refused
        prepare(
            config, Request(agent=task.agent, prompt=task.id, model=task.model, lane=options.lane)
        )
    keys = config.agent_keys(task.agent)
    needs_proof = config.needs_wire_proof(options.proof)
    if needs_proof or keys.allowed_models is not None or keys.allowed_lanes is not None:
        raise DeniedError(
            FailureKind.POLICY,
            "a cross-AI command hides its model, and the config asks for proof or limits it",
            fix="bind the executor to a model, and pass --no-cross-ai",
        )
    if not (command := config.settings.workflow.cross_ai_command):
        fix = "set workflow.cross_ai_command, or pass --no-cross-ai"
        raise ConfigError(FailureKind.BAD_CONFIG, "cross-AI execution has no command", fix=fix)
    return command


async def run_cross_ai(task: Task, config: Config, request: Request, watch: Watch) -> Run:
    """The receipt has no binding and no route, since nothing is known of the model."""
    with recording(config, request, watch) as receipt:
        receipt.process = this_process()
        receipt.notes.append("ran workflow.cross_ai_command, so no model is claimed")
        area = area_of(config, Path(request.cwd or config.project), is_task=True)
        others = (home(config.environ) / name for name in _OTHER_CLIS_STATE)
        confinement = confine(config, with_cli_state(area, config.environ, *others, on_cloud=False))
        receipt.confinement = confinement.name
        save(config, receipt)
        try:
            ended = await _pipe_plan(task, config, request, confinement)
        except OSError:
            receipt.outcome = "failed"  # and not `refused`, since the command may have run
            raise
        receipt.cli.exit_code, receipt.cli.finished = ended.code, ended.code == 0
        if ended.code != 0:
            receipt.outcome = "timed_out" if ended.code is None else "failed"
            receipt.failure = Failure(
                kind=FailureKind.CROSS_AI,
                message=f"the cross-AI command {ended}",
                fix=HOW_TO_WIDEN if shows_refused_write(ended.tail, confinement.name) else None,
                exit_code=Exit.FAILED,
            )
    return Run(receipt)


async def _pipe_plan(
    task: Task, config: Config, request: Request, confinement: Confinement
) -> ShellResult:
    assert request.cwd and task.file and task.output
    workflow, cwd = config.settings.workflow, Path(request.cwd)
    summary = cwd / task.output
    with TemporaryFile() as prompt, TemporaryFile() as answer:
        prompt.write(f"{request.prompt}\n".encode() + (cwd / task.file).read_bytes())
        prompt.seek(0)
        before = _modified(summary)
        command, timeout = workflow.cross_ai_command or "", workflow.cross_ai_timeout
        ended = await run_shell(
            command,
            cwd,
            {**config.environ, **confinement.env},
            timeout,
            prefix=confinement.prefix,
            stdin=prompt,
            stdout=answer,
        )
        if ended.code == 0 and _modified(summary) == before:  # it wrote no summary itself
            answer.seek(0)
            with summary.open("wb") as file:
                shutil.copyfileobj(answer, file)
    return ended


def _modified(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None

"""`modelbind run`: run one agent, or preview its command."""

import fcntl
import os
import sys
import termios
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from receipts.redaction.redact import redact, redacted
from receipts.redaction.terminal import inert, one_line
from receipts.reports import phrases
from receipts.reports.models_used import remarks
from receipts.schema import Receipt
from receipts.storage.job_log import announce, announce_start, in_ci
from receipts.storage.store import short_id
from router import api
from router.cli.ask_lane import load_with_a_lane
from router.cli.common import (
    PROOF_HELP,
    AsJson,
    NoConfine,
    Writable,
    command_app,
    explain,
    load,
    print_json,
    printable,
    say,
    widened,
)
from router.cli.views.run_progress import run_progress
from router.config.loader import Config
from router.config.settings import MAX_SECONDS, Access, Proof
from router.errors import ConfigError, FailureKind, ModelbindError, UsageError
from router.events import Event, RunFinished, RunStarted
from router.gsd.definitions import definition
from router.runs.prepare import PROMPT_LIMIT
from router.runs.request import Run

app = command_app()


def _positive(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise typer.BadParameter("it must be above 0, and at most 30 days")
    return seconds


def _seconds(help: str) -> object:
    return typer.Option(metavar="S", help=help, callback=_positive)


@app.command(epilog="Example: modelbind run executor 'Fix the failing test' --model gpt-5.5")
def run(
    ctx: typer.Context,
    agent: Annotated[str, typer.Argument(help="One of GSD's agents, or one from [agents].")],
    prompt: Annotated[str | None, typer.Argument(help="The task.")] = None,
    prompt_file: Annotated[
        typer.FileBinaryRead | None, typer.Option(metavar="F", help="The task's file; - is stdin.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="Beats the config.")] = None,
    parent_model: Annotated[
        str | None, typer.Option(metavar="M", help="What an unpinned agent inherits.")
    ] = None,
    lane: Annotated[str | None, typer.Option(metavar="L", help="For an unpinned agent.")] = None,
    effort: Annotated[str | None, typer.Option(metavar="E", help="Reasoning effort.")] = None,
    access: Annotated[Access | None, typer.Option(help="What the agent may change.")] = None,
    writable: Writable = None,
    no_confine: NoConfine = False,
    proof: Annotated[Proof | None, typer.Option(help=PROOF_HELP)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the command.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Add preflight to --dry-run.")] = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Start the CLI, but answer in the provider's place.")
    ] = False,
    sandbox: Annotated[bool, typer.Option("--sandbox", help="Use a throw-away HOME.")] = False,
    timeout: Annotated[float | None, _seconds("The longest run; 4 hours by default.")] = None,
    idle_timeout: Annotated[float | None, _seconds("The longest silence; 30 minutes.")] = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="F", help="Keep the CLI's redacted output in F.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run one agent on its model. Prints its answer, or with --json the receipt."""
    if check and not dry_run:
        raise UsageError(
            FailureKind.USAGE, "--check goes with --dry-run", fix="a real run always checks"
        )
    text, source = _prompt(prompt, prompt_file, dry_run)
    options: dict[str, Any] = {
        "model": model,
        "parent_model": parent_model,
        "lane": lane,
        "effort": effort,
        "access": access,
        "proof": proof,
        "rehearse": rehearse,
        "sandbox": sandbox,
        "timeout": timeout,
        "idle_timeout": idle_timeout,
        "transcript": transcript,
    }
    if dry_run:
        config = widened(load(ctx), writable, no_confine)
        text = _with_role(config, agent, text, access)
        _preview(config, agent, text, source, options | {"check": check}, as_json)
        return
    try:
        config = load_with_a_lane(ctx, [agent], ask=not (lane or model or parent_model))
        text = _with_role(config, agent, text, access)
    except ConfigError as error:
        refused = api.record_refusal(Path.cwd(), agent, error.failure, rehearse=rehearse)
        _show_run(refused, os.environ, as_json)
    config = widened(config, writable, no_confine)
    _show_run(_dispatch(config, agent, text, options), config.environ, as_json)


def _prompt(given: str | None, file: typer.FileBinaryRead | None, dry_run: bool) -> tuple[str, str]:
    """The prompt, and where it came from."""
    if given is not None and file is not None:
        raise UsageError(
            FailureKind.USAGE, "there are two prompts", fix="give PROMPT or --prompt-file"
        )
    if given is None and file is None and not dry_run:
        fix = "give PROMPT, or --prompt-file FILE, or --prompt-file - for stdin"
        raise UsageError(FailureKind.USAGE, "there is no prompt", fix=fix)
    if file is None:
        if given is not None and _has_input():
            say("note: the agent does not get stdin; to send it as the task, use --prompt-file -")
        return "PROMPT" if given is None else given, "the command line"
    data = file.read(PROMPT_LIMIT + 4)  # enough to be refused, past a byte order mark
    source = "stdin" if file.fileno() == 0 else file.name
    return data.decode("utf-8-sig", errors="surrogateescape"), source


def _with_role(config: Config, agent: str, prompt: str, access: Access | None) -> str:
    """Add GSD's definition of the agent. An empty prompt stays empty, so that it is refused."""
    access = access or config.agent_keys(agent).access or config.settings.access
    # A change under review must not be able to rewrite its reviewer's role.
    trusts_project = not (access == "read-only" and in_ci(config.environ))
    role = definition(config, agent, trusts_project=trusts_project) if prompt.strip() else ""
    return f"{prompt}\n\n{role}" if role else prompt


def _has_input() -> bool:
    """Whether stdin holds data. It is not read, since it may belong to a shell's loop."""
    with suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _preview(
    config: Config, agent: str, prompt: str, source: str, options: dict[str, Any], as_json: bool
) -> None:
    try:
        shown = api.preview(config, agent, prompt, **options)
    except ModelbindError as error:
        explain(error.failure)
        if as_json and error.receipt:  # as far as it got
            _print_receipt(error.receipt, config.environ)
        raise typer.Exit(error.exit_code) from None
    if as_json:
        _print_receipt(shown.receipt, config.environ)
        return
    for note in shown.receipt.notes:
        say(f"note: {note}")
    lines = [f"directory: {shown.cwd}", f"prompt: {source}, passed by {shown.prompt_passed_by}"]
    for name, value in shown.env.items():
        lines.append(f"unset: {name}" if value is None else f"set: {name}={value}")
    lines += [f"writes: {path}" for path in shown.files]
    lines.append(f"may write in: {', '.join(map(str, shown.may_write_in or ['anywhere']))}")
    if options["check"]:
        lines.append(f"preflight: passed, version {shown.receipt.cli.version}")
    # As comments, so that the whole output is still one command for a shell.
    for line in "\n".join(lines).splitlines():
        print(inert(f"# {line}"))
    print(printable(shown.display))


def _dispatch(config: Config, agent: str, prompt: str, options: dict[str, Any]) -> Run:
    """After Ctrl-C, returns the receipt of the interrupted run."""
    finished: list[Receipt] = []
    try:
        with run_progress(agent) as show:

            def watch(event: Event) -> None:
                match event:
                    case RunStarted(receipt):
                        announce_start(receipt, config.environ)
                    case RunFinished(receipt):
                        finished.append(receipt)
                show(event)

            return api.dispatch(config, agent, prompt, watch=watch, **options)
    except KeyboardInterrupt:
        if not (finished and finished[0].failure):
            raise
        return Run(finished[0])


def _print_receipt(receipt: Receipt, environ: Mapping[str, str]) -> None:
    print_json(redacted(receipt, environ).model_dump(mode="json"), is_redacted=True)


def _show_run(done: Run, environ: Mapping[str, str], as_json: bool) -> NoReturn:
    receipt, ci = redacted(done.receipt, environ), in_ci(environ)
    if as_json:
        print_json(receipt.model_dump(mode="json"), is_redacted=True)
    elif done.answer:
        answer = redact(done.answer, environ) if ci else done.answer
        answer = inert(answer) if ci or sys.stdout.isatty() else answer
        sys.stdout.buffer.write(f"{answer}\n".encode())
        sys.stdout.flush()
    if ci:
        announce(receipt, environ)
    else:
        if receipt.failure:
            explain(receipt.failure)
        for remark in remarks(receipt):
            say(f"models: {one_line(remark)}")
        where = f" on {phrases.lane(receipt)}, {phrases.model(receipt)}" if receipt.route else ""
        proof = f"proof: {phrases.proof(receipt)}; receipt {short_id(receipt.id)}"
        say(f"{receipt.outcome}: {receipt.agent}{where}; {proof}")
    raise typer.Exit(done.exit_code)

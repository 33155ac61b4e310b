"""What the commands share: global options, output, and the one place that sets exit codes."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from attrs import evolve, frozen

from receipts.records import Failure
from receipts.redaction.redact import redact, redacted_document
from receipts.redaction.terminal import inert, inert_json
from router.config.loader import Config, load_config
from router.errors import Exit, FailureKind, ModelbindError, system_failure

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Writable = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Another folder that agents may write in.")
]
NoConfine = Annotated[bool, typer.Option("--no-confine", help="Let agents write anywhere.")]
PROOF_HELP = "auto watches the model traffic where it can; wire must; command does not."


@frozen(kw_only=True)
class Globals:
    """The options that come before the command."""

    directory: Path
    config_file: Path | None
    workstream: str | None


def command_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


def load(ctx: typer.Context) -> Config:
    """Load the config that the global options choose, and print its notices."""
    given: Globals = ctx.obj
    config = load_config(given.directory, file=given.config_file, workstream=given.workstream)
    for notice in config.notices:
        say(f"note: {notice}")
    return config


def printable(text: str) -> str:
    """Take out secrets, and defuse whatever a terminal or a CI runner would act on."""
    return inert(redact(text))


def say(text: str) -> None:
    """Print a message for people on stderr."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:  # nobody listens any more, which is no reason to end an agent's work
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def print_json(document: object, *, is_redacted: bool = False) -> None:
    document = document if is_redacted else redacted_document(document)
    print(inert_json(json.dumps(document, indent=2)))


def explain(failure: Failure) -> None:
    place = f"{failure.where}: " if failure.where else ""
    say(f"error: {place}{failure.message}")
    if failure.fix:
        say(f"  fix: {failure.fix}")


@contextmanager
def refusals_as_exit_codes(as_json: bool) -> Iterator[None]:
    """Report an exception as a failure with its fix, and exit with its code."""
    try:
        yield
    except ModelbindError as error:
        failure = error.failure
    except typer.TyperException as error:
        failure = Failure(
            kind=FailureKind.USAGE, message=error.format_message(), exit_code=Exit.USAGE
        )
        if (flag := getattr(error, "option_name", None)) in ("-C", "--config", "--ws"):
            failure.message, failure.fix = f"{flag} is misplaced", "put it before the command"
        elif not as_json:
            raise  # Typer prints it under the command's usage
    except BrokenPipeError:
        raise  # Typer ends quietly on this one
    except OSError as error:
        failure = system_failure(error)
    except KeyboardInterrupt:
        failure = Failure(
            kind=FailureKind.INTERRUPTED, message="interrupted", exit_code=Exit.INTERRUPTED
        )
    else:
        return
    explain(failure)
    if as_json:
        print_json({"refusal": failure.model_dump(mode="json")})
    raise typer.Exit(failure.exit_code)


def widened(config: Config, writable: list[Path] | None, no_confine: bool) -> Config:
    """The config, with what `--writable` and `--no-confine` allow."""
    settings = config.settings
    more = (str(config.directory / folder) for folder in writable or ())
    changes = {
        "writable": (*settings.writable, *more),
        "confine": settings.confine and not no_confine,
    }
    return evolve(config, settings=settings.model_copy(update=changes))

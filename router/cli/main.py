"""The entry point. It imports only the command that was asked for."""

import os
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from router.cli.common import Globals, refusals_as_exit_codes
from router.version import VERSION

# Each module holds a Typer `app`: one command, or a group of them.
COMMANDS = (
    "resolve",
    "run",
    "execute-phase",
    "receipts",
    "doctor",
    "init",
    "demo",
    "lanes",
    "guard",
    "sandbox",
    "payload",
    "skills",
)


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = dict.fromkeys(COMMANDS, self)  # Typer suggests a spelling from these
            return None
        module = import_module(f"router.cli.commands.{cmd_name.replace('-', '_')}")
        command = typer.main.get_command(module.app)
        command.name = cmd_name
        return command

    def invoke(self, ctx: Any) -> Any:
        ours = takewhile(lambda word: word != "--", ctx.args)
        with refusals_as_exit_codes(as_json="--json" in ours):
            return super().invoke(ctx)


app = typer.Typer(
    cls=LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"modelbind {VERSION}")
        raise typer.Exit


@app.callback(epilog="Example: modelbind run executor 'Fix the failing test' --dry-run")
def options(
    ctx: typer.Context,
    directory: Annotated[
        Path,
        typer.Option("-C", metavar="DIR", exists=True, file_okay=False, help="Start in DIR."),
    ] = Path(),
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read FILE in place of the project's files.")
    ] = None,
    ws: Annotated[str | None, typer.Option(metavar="NAME", help="The GSD workstream.")] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Run each coding agent on the model you chose, and get a receipt of what is proven."""
    os.chdir(directory)  # as with git, every relative path starts there
    ctx.obj = Globals(directory=Path.cwd(), config_file=config, workstream=ws)

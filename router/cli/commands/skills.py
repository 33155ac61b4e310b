"""`modelbind skills`: teach an agent's CLI to call modelbind."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated

import typer

from receipts.redaction.terminal import inert
from router.cli.common import AsJson, command_app, print_json, say
from router.config.locations import find_project
from router.errors import FailureKind, UsageError
from router.lanes.base import Host, skill_places
from router.skills.install import FileChange, Target, install, uninstall, update

Verb = Callable[[Target, Mapping[str, str]], Iterable[FileChange]]

app = command_app()


@app.callback(epilog="Example: modelbind skills install --hermes --local")
def skills() -> None:
    """Install skills that have Hermes, Claude Code or Codex call modelbind."""


def _add_command(name: str, verb: Verb, summary: str) -> None:
    """Add one subcommand. They all take the same flags."""
    example = f"modelbind skills {name} --hermes"

    @app.command(name, help=summary, epilog=f"Example: {example} --local")
    def command(
        ctx: typer.Context,
        hermes: Annotated[bool, typer.Option("--hermes", help="For Hermes.")] = False,
        claude: Annotated[bool, typer.Option("--claude", help="For Claude Code.")] = False,
        codex: Annotated[bool, typer.Option("--codex", help="For Codex.")] = False,
        shared: Annotated[bool, typer.Option("--global", help="In the CLI's home.")] = False,
        local: Annotated[bool, typer.Option("--local", help="In this project.")] = False,
        as_json: AsJson = False,
    ) -> None:
        places = skill_places(Host(cwd=find_project(ctx.obj.directory), environ=os.environ))
        wanted = {"hermes": hermes, "claude": claude, "codex": codex}
        targets = [Target(cli, places[cli], local) for cli in places if wanted.get(cli)]
        if not targets or shared == local:
            message = "name a CLI, and either --global or --local"
            raise UsageError(FailureKind.USAGE, message, fix=f"for example: {example} --global")
        _apply(verb, targets, as_json)


def _apply(verb: Verb, targets: list[Target], as_json: bool) -> None:
    changes = []
    for target in targets:
        for change in verb(target, os.environ):
            changes.append({"cli": target.cli, "action": change.action, "path": str(change.path)})
            if not as_json:
                why = " (you wrote or edited it)" if change.action == "kept" else ""
                print(inert(f"{change.action:<12} {change.path}{why}"))
    if as_json:
        print_json({"changes": changes})
    elif not changes:
        say("Nothing was installed there.")


_add_command("install", install, "Write the skills. A file of yours with the same name is kept.")
_add_command("update", update, "Bring installed skills up to date. A file that you edited is kept.")
_add_command("uninstall", uninstall, "Remove what was written, and restore the CLI's config.")

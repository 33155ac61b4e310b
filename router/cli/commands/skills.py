"""`modelbind skills`: teach an agent's CLI to call modelbind."""

import os
from typing import Annotated

import typer

from receipts.redaction.terminal import inert
from router.cli.common import AsJson, command_app, print_json, say
from router.config.locations import find_project
from router.errors import FailureKind, UsageError

app = command_app()

_VERBS = {
    "install": "Write the skills. A file of yours with the same name is kept.",
    "update": "Bring installed skills up to date. A file that you edited is kept.",
    "uninstall": "Remove what was written, and restore the CLI's config.",
}


@app.callback(epilog="Example: modelbind skills install --hermes --local")
def skills() -> None:
    """Install skills that have Hermes, Claude Code or Codex call modelbind."""


def _change(
    ctx: typer.Context,
    hermes: Annotated[bool, typer.Option("--hermes", help="For Hermes.")] = False,
    claude: Annotated[bool, typer.Option("--claude", help="For Claude Code.")] = False,
    codex: Annotated[bool, typer.Option("--codex", help="For Codex.")] = False,
    shared: Annotated[bool, typer.Option("--global", help="In the CLI's home.")] = False,
    local: Annotated[bool, typer.Option("--local", help="In this project.")] = False,
    as_json: AsJson = False,
) -> None:
    from router.lanes.base import Host, skill_places
    from router.skills import install

    places = skill_places(Host(cwd=find_project(ctx.obj.directory), environ=os.environ))
    targets = [install.Target(cli, places[cli], local) for cli in places if ctx.params.get(cli)]
    if not targets or shared == local:
        fix = f"for example: modelbind skills {ctx.info_name} --hermes --global"
        raise UsageError(FailureKind.USAGE, "name a CLI, and either --global or --local", fix=fix)
    verb = getattr(install, str(ctx.info_name))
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


for _verb, _help in _VERBS.items():
    app.command(_verb, help=_help, epilog=f"Example: modelbind skills {_verb} --hermes --local")(
        _change
    )

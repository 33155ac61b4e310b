"""`modelbind init`: a commented starter config."""

from pathlib import Path

import typer

from router.cli.common import Globals, command_app, say
from router.config.locations import PROJECT_FILE, find_project
from router.errors import FailureKind, UsageError

app = command_app()


@app.command(epilog="Example: modelbind -C my-project init")
def init(ctx: typer.Context) -> None:
    """Write a commented modelbind.toml. It changes nothing until you edit it."""
    given: Globals = ctx.obj
    path = given.config_file or find_project(given.directory) / PROJECT_FILE
    try:
        with path.open("xb") as file:
            file.write(Path(__file__).with_name("starter.toml").read_bytes())
    except FileExistsError:
        raise UsageError(
            FailureKind.EXISTS, f"{path} is already there", fix="edit it instead"
        ) from None
    say(f"Wrote {path}. Next: edit it, then run `modelbind doctor`.")

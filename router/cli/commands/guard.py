"""`modelbind guard`: judge one hook payload, for a CLI that the user runs by hand."""

import json
import sys
from typing import Annotated

import typer

from router.cli.common import Globals, command_app, say
from router.config.loader import Config, load_config
from router.errors import Exit, FailureKind, ModelbindError, UsageError
from router.guards.judge import MAX_PAYLOAD, Judge
from router.guards.policy import policy_for
from router.guards.tool_call import FAILED, Denial, ToolCall
from router.lanes.hook_support import ALLOW, HookSupport
from router.lanes.registry import CLIS
from router.lanes.routing import lanes

app = command_app()


@app.command(epilog="Example: modelbind guard --lane claude < payload.json")
def guard(
    ctx: typer.Context,
    lane: Annotated[str, typer.Option(metavar="L", help="The lane whose hook format is used.")],
) -> None:
    """Judge one pre-tool hook payload from stdin, and print the verdict in the lane's format.

    A denial exits 0 too, because that is when every CLI reads the verdict.
    """
    given: Globals = ctx.obj
    payload = sys.stdin.buffer.read(MAX_PAYLOAD + 1)
    name = lane.strip().lower()
    hooks = CLIS[name].hooks if name in CLIS else None
    decision: Denial | ToolCall | None
    try:
        config = load_config(given.directory, file=given.config_file, workstream=given.workstream)
        hooks, policy = _hooks(config, name), policy_for(config)
        decision = Judge(hooks.tool_call, policy).decide(payload)
    except (ModelbindError, OSError) as error:
        decision = Denial(FAILED, f"the guards cannot start: {error}. Ask the user to fix that.")
        if hooks is None:  # the lane is unknown, and so is the format that the caller reads
            print(_in_every_format(decision))
            say(f"error: {error}")
            raise typer.Exit(Exit.USAGE) from error  # 2 blocks a call too; 78 would not
    print(hooks.denial(str(decision)) if isinstance(decision, Denial) else ALLOW)


def _hooks(config: Config, name: str) -> HookSupport:
    known = {key.lower(): lane for key, lane in lanes(config).items()}
    if name in known and (hooks := known[name].spec.hooks):
        return hooks
    raise UsageError(
        FailureKind.UNKNOWN_LANE, f"no lane {name!r} has hooks; use one of {', '.join(known)}"
    )


def _in_every_format(denial: Denial) -> str:
    """Return one JSON object that every CLI reads as a denial."""
    every = [spec.load_hooks() for spec in CLIS.values() if spec.load_hooks]
    verdicts = (json.loads(hooks.denial(str(denial))) for hooks in every)
    return json.dumps({key: value for verdict in verdicts for key, value in verdict.items()})

"""`modelbind payload`: the model fields of GSD's init payloads."""

from typing import Annotated, Literal

import typer

from router.cli.common import command_app, load, print_json

app = command_app()


@app.command(epilog="Example: modelbind payload execute-phase | jq -r .executor_model")
def payload(
    ctx: typer.Context,
    workflow: Annotated[Literal["plan-phase", "execute-phase"], typer.Argument(metavar="WORKFLOW")],
    phase: Annotated[
        str | None,
        typer.Argument(
            metavar="PHASE", help="Named in each goal of --delegate; no model depends on it."
        ),
    ] = None,
    delegate: Annotated[
        bool, typer.Option("--delegate", help="Print arguments for Hermes's delegate_task instead.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a refusal as JSON too.")] = False,
) -> None:
    """Print a GSD workflow's models, binding receipts and execution bindings."""
    from router.gsd import payload as payloads

    config = load(ctx)
    if delegate:
        print_json(payloads.delegate_arguments(config, workflow, phase))
    else:
        print_json(payloads.payload(config, workflow))

"""The options that the `receipts` commands share."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from receipts.gate.receipt_checks import Level
from receipts.storage.selection import parse_time


def moment(value: str) -> datetime:
    try:
        return parse_time(value)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SOURCE",
        help="Ids, receipts, folders or job logs (- is stdin). Default: the store.",
    ),
]
Run = Annotated[str | None, typer.Option(metavar="ID", help="Only this run or phase run.")]
Phase = Annotated[str | None, typer.Option(metavar="N", help="Only this phase.")]
Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent.")]
Since = Annotated[
    datetime | None, typer.Option(parser=moment, metavar="WHEN", help="Started since: 12h, a date.")
]
Until = Annotated[
    datetime | None, typer.Option(parser=moment, metavar="WHEN", help="Started before.")
]
Require = Annotated[Level, typer.Option(case_sensitive=False, help="The proof that a pass needs.")]
Format = Literal["text", "json", "markdown", "github", "junit", "html"]

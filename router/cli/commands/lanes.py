"""`modelbind lanes`: each lane's state, and what is proven of its guards."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from attrs import asdict

from receipts.reports.text import field
from router.cli.common import AsJson, command_app, load, print_json, printable, say
from router.config.loader import Config
from router.doctor import parity
from router.errors import Exit, FailureKind, UsageError
from router.lanes import routing

app = command_app()


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


@app.command(epilog="Example: modelbind lanes --parity --drill")
def lanes(
    ctx: typer.Context,
    show_parity: Annotated[
        bool, typer.Option("--parity", help="Show which guard is proven on which lane.")
    ] = False,
    drill: Annotated[
        bool, typer.Option("--drill", help="Prove that anew on your CLIs, in a scratch project.")
    ] = False,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TEXT,
    as_json: AsJson = False,
) -> None:
    """List each lane with its probe, version and state."""
    config, form = load(ctx), Format.JSON if as_json else form
    if not (show_parity or drill):
        _list(config, form)
        return
    if drill:
        rows, status = _drilled(config)
    else:
        rows, status = [parity.recorded(name) for name in routing.lanes(config)], Exit.DONE
    rows = parity.with_deferred(rows)
    if form is Format.JSON:
        print_json({"lanes": [asdict(row) | {"tested_green": row.tested_green} for row in rows]})
    else:
        render = parity.as_markdown if form is Format.MARKDOWN else parity.as_text
        print(printable(render(rows)))
    raise typer.Exit(status)


def _list(config: Config, form: Format) -> None:
    from router.doctor.lanes import readiness

    if form is Format.MARKDOWN:
        raise UsageError(
            FailureKind.USAGE, "only the parity table has a Markdown form", fix="add --parity"
        )
    found = readiness(config)
    if form is Format.JSON:
        print_json({"lanes": [asdict(one) for one in found]})
        return
    for one in found:
        facts = {
            "why": one.reason,
            "adapter": one.adapter if one.adapter != one.lane else None,
            "probe": f"{one.probe} finds {one.path or 'nothing'}",
            "version": one.version,
            "models": ", ".join(f"{prefix}*" for prefix in one.prefixes),
            "cap": one.max_concurrent and f"{one.max_concurrent} at a time",
            "usage": ", ".join(f"{window} {share:.0%}" for window, share in one.usage.items()),
        }
        lines = [field(label, str(value)) for label, value in facts.items() if value]
        print(printable("\n".join([f"{one.lane}: {one.state}", *lines])))


def _drilled(config: Config) -> tuple[list[parity.ParityRow], Exit]:
    from router.doctor.guard_drill import drill
    from router.doctor.lanes import readiness

    rows, drilled = [], []
    for one in readiness(config):
        if one.path is None:
            cells = parity.tested((), parity.BY_DRILL)
            rows.append(parity.ParityRow(lane=one.lane, cells=cells, notes=(one.reason or "",)))
            continue
        say(f"drilling {one.lane}: the CLI is real, the model is scripted")
        outcome = drill(routing.lanes(config)[one.lane], Path(one.path))
        drilled.append(outcome.row(parity.BY_DRILL))
        rows.append(drilled[-1])
    if not drilled:
        return rows, Exit.UNAVAILABLE
    return rows, Exit.FAILED if any(row.notes for row in drilled) else Exit.DONE

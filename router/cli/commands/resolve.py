"""`modelbind resolve`: each agent's binding and route."""

from pathlib import Path
from typing import Annotated

import typer
from attrs import asdict

from receipts.redaction.terminal import inert
from router.binding import resolver
from router.cli.common import AsJson, command_app, load, print_json, say
from router.config.loader import Config
from router.errors import Exit, FailureKind, UsageError
from router.lanes import snapshot

app = command_app()


@app.command(epilog="Example: modelbind resolve executor verifier --explain")
def resolve(
    ctx: typer.Context,
    agents: Annotated[
        list[str] | None, typer.Argument(metavar="AGENT", help="All, when none is named.")
    ] = None,
    attempt: Annotated[
        int, typer.Option(metavar="N", min=0, help="Dynamic routing's attempt, from 0.")
    ] = 0,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each rule, its source, and what it shadowed.")
    ] = False,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save every binding and route.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Exit 76 if any differs from FILE.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which model and CLI each agent gets. Starts nothing."""
    if (write or check) and (agents or attempt or explain or (write and check)):
        message = "--write and --check cover every agent and attempt"
        raise UsageError(FailureKind.USAGE, message, fix="give one of them, with no other argument")
    config = load(ctx)
    if write:
        _write(config, config.directory / write, as_json)
    elif check:
        _check(config, check, as_json)
    else:
        _show(config, agents or resolver.agents(config), attempt, explain, as_json)


def _show(config: Config, agents: list[str], attempt: int, explain: bool, as_json: bool) -> None:
    resolved = [snapshot.resolution(config, agent, attempt) for agent in agents]
    if as_json and not explain:
        print_json({"bindings": [one.document() for one in resolved]})
        return
    from router.cli.views import bindings  # plain --json starts faster without it

    if as_json:
        print_json({"bindings": [bindings.explained_document(config, one) for one in resolved]})
        return
    print(bindings.explanations(config, resolved) if explain else bindings.listing(resolved))
    for line in bindings.refusals(resolved):
        say(line)


def _write(config: Config, path: Path, as_json: bool) -> None:
    if not snapshot.may_replace(path):
        fix = "name another file, or delete this one"
        raise UsageError(
            FailureKind.USAGE, f"{path} holds something other than saved bindings", fix=fix
        )
    saved = snapshot.snapshot(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(snapshot.dumps(saved))
    say(f"Saved {len(saved)} agents to {path}.")
    for file in config.files:
        if not file.is_relative_to(config.project):
            say(f"note: {file} was read too; a check that lacks it may differ")
    if as_json:
        print_json({"file": str(path), "agents": saved})


def _check(config: Config, path: Path, as_json: bool) -> None:
    saved = snapshot.load(config.directory / path, config.project)
    found = list(snapshot.changes(saved, snapshot.snapshot(config)))
    if as_json:
        print_json({"file": str(path), "changes": [asdict(change) for change in found]})
    elif found:
        print(inert("\n".join((f"--- {path}", "+++ now", *snapshot.diff(found)))))
    if not found:
        say(f"Every binding and route matches {path}.")
        return
    from receipts.reports.phrases import count

    moved = len({change.agent for change in found})
    say(f"error: {path} is out of date for {count(moved, 'agent')}")
    say(f"  fix: if that is meant, run `modelbind resolve --write {path}` and commit the file")
    raise typer.Exit(Exit.WRONG_MODEL)

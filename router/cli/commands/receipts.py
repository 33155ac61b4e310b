"""`modelbind receipts`: inspect receipts, and gate on them."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from receipts.errors import ReceiptError
from receipts.gate.receipt_checks import Level
from receipts.gate.verify import Check, Gate, named_ids, verify
from receipts.records import Failure
from receipts.redaction.redact import redacted_document
from receipts.reports import phrases, summary, text
from receipts.reports.model import ReportData, receipt_document, verdict_document
from receipts.schema import Receipt
from receipts.storage.liveness import State, state
from receipts.storage.selection import Selection, parse_time
from receipts.storage.sources import newest_first, read, select
from receipts.storage.store import ReceiptOrError, Store, prune
from router.cli.common import AsJson, command_app, explain, load, print_json, printable, say
from router.config.loader import Config
from router.config.locations import find_project
from router.errors import ConfigError, Exit, FailureKind, UsageError


def _parse_time(value: str) -> datetime:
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
    datetime | None,
    typer.Option(parser=_parse_time, metavar="WHEN", help="Started since: 12h, a date."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_parse_time, metavar="WHEN", help="Started before.")
]
Require = Annotated[Level, typer.Option(case_sensitive=False, help="The proof that a pass needs.")]
Format = Literal["text", "json", "markdown", "github", "junit", "html"]


app = command_app()


@app.callback(epilog="Example: modelbind receipts verify --require wire")
def receipts() -> None:
    """Inspect receipts, and gate on them."""


@app.command("list", epilog="Example: modelbind receipts list --state stalled --since 1d")
def list_(
    ctx: typer.Context,
    sources: Sources = None,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=0, metavar="N", help="0 lists all.")
    ] = 20,
    only: Annotated[
        list[State] | None,
        typer.Option("--state", case_sensitive=False, metavar="STATE", help="Such as stalled."),
    ] = None,
    lane: Annotated[str | None, typer.Option(metavar="L", help="Only this lane.")] = None,
    run: Run = None,
    phase: Phase = None,
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first, with their state and how far each model is proven."""
    scope = Selection(run=run, phase=phase, agent=agent, since=since, until=until)
    unreadable: list[Failure] = []
    found = _readable(scope.select(newest_first(sources or (), _store(ctx))), unreadable)
    wanted = (
        receipt
        for receipt in found
        if (not only or state(receipt) in only)
        and (not lane or phrases.lane(receipt) == lane.lower())
    )
    shown = list(islice(wanted, limit or None))
    if as_json:
        print_json(_documents(shown, unreadable), is_redacted=True)
    elif shown:
        print(text.listing(shown))
    else:
        say("no receipts")
    if unreadable and sources:
        raise typer.Exit(Exit.BAD_DATA)


@app.command(epilog="Example: modelbind receipts show job.log")
def show(
    ctx: typer.Context,
    sources: Sources = None,
    run: Run = None,
    phase: Phase = None,
    agent: Agent = None,
    as_json: AsJson = False,
) -> None:
    """Show receipts in full: those named, or else the latest run or phase run."""
    scope = Selection(run=run, phase=phase, agent=agent)
    entries = select(sources or (), _store(ctx), scope, only_latest=not sources)
    unreadable: list[Failure] = []
    shown = sorted(_readable(entries, unreadable), key=lambda receipt: receipt.id)
    if not (shown or unreadable):
        fix = "start a run with `modelbind run`, or name a receipt or a job log (- is stdin)"
        raise ReceiptError(FailureKind.MISSING_RECEIPT, "no receipts", fix=fix)
    if as_json:
        is_single = len(shown) == 1 and not unreadable
        document = receipt_document(shown[0]) if is_single else _documents(shown, unreadable)
        print_json(document, is_redacted=True)
    elif shown:
        print("\n\n".join(map(text.show, shown)))
    if unreadable:
        raise typer.Exit(Exit.BAD_DATA)


@app.command("verify", epilog="Example: modelbind receipts verify --phase 3 --require wire")
def verify_(
    ctx: typer.Context,
    sources: Sources = None,
    require: Require = "command",
    run: Run = None,
    phase: Phase = None,
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    only_latest: Annotated[
        bool | None,
        typer.Option("--latest/--all", help="Default: the latest, unless anything is named."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 only if all the expected work succeeded with enough proof, within policy."""
    config = load(ctx)
    phase, plans = _current_plans(config, phase)
    verdict = verify(
        *sources or (),
        project=config.project,
        require=require,
        run=run,
        phase=phase,
        agent=agent,
        since=since,
        until=until,
        latest=only_latest,
        policy=config.agent_keys,
        equivalent_models=config.settings.equivalent_models,
        plans=plans,
    )
    if sources and not config.files:
        verdict.note("no config was found, so no policy was applied")
    if as_json:
        print_json(verdict_document(verdict))
    else:
        print(summary.summary(verdict))
    raise typer.Exit(verdict.exit_code)


@app.command(epilog="Example: modelbind receipts report --format html > report.html")
def report(
    ctx: typer.Context,
    sources: Sources = None,
    format_: Annotated[Format, typer.Option("--format", case_sensitive=False)] = "text",
    require: Require = "command",
    run: Run = None,
    phase: Phase = None,
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    only_latest: Annotated[bool, typer.Option("--latest", help="Only the latest run.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report on the whole store, unless scoped. It exits 0 whatever it finds: gate with verify."""
    store = _store(ctx)
    project = store.root.parent
    try:
        config, bad_config = load(ctx), None
    except ConfigError as error:  # report it: it may be why the job failed
        config, bad_config = None, Failure(**redacted_document(error.failure.model_dump()))
    phase, plans = _current_plans(config, phase)
    scope = Selection(run=run, phase=phase, agent=agent, since=since, until=until)
    gate = Gate(
        require=require,
        scope=scope,
        policy=config.agent_keys if config else None,
        equivalent_models=config.settings.equivalent_models if config else {},
        project=project,
        allow_absent_phases=True,  # finished phases get archived
        plans=plans,
        single_ids=named_ids(sources or (), scope),
    )
    data = ReportData.of(select(sources or (), store, scope, only_latest=only_latest), gate)
    if bad_config:
        data.verdict.add(Check("config", None, [bad_config]))
    if as_json or format_ == "json":
        whole = {**_documents(data.receipts, []), **verdict_document(data.verdict)}
        print_json(whole, is_redacted=True)
    else:
        _print_report(data, format_, project)


@app.command(epilog="Example: modelbind receipts metrics > m.tmp && mv m.tmp modelbind.prom")
def metrics(
    ctx: typer.Context,
    sources: Sources = None,
    phase: Phase = None,
    agent: Agent = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Print Prometheus text for the textfile collector."""
    from receipts.reports.prometheus import Metrics

    scope = Selection(phase=phase, agent=agent, since=since, until=until)
    gauges = Metrics(scope.select(read(sources or (), _store(ctx))))
    for failure in gauges.problems:
        explain(failure)
    if as_json:
        print_json({"metrics": gauges.samples()})
    else:
        sys.stdout.buffer.write(gauges.text().encode())


@app.command("prune", epilog="Example: modelbind receipts prune --older-than 30d")
def prune_(
    ctx: typer.Context,
    older_than: Annotated[
        datetime, typer.Option(parser=_parse_time, metavar="AGE", help="Such as 30d, or a date.")
    ],
    kept_files: Annotated[
        bool, typer.Option("--kept-files", help="Also the unmerged files that phases kept.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete the receipts of runs that ended long ago. A live run's is never deleted."""
    ids = []
    for found in prune(_store(ctx), older_than, dry_run=dry_run):
        if isinstance(found, ReceiptError):
            say(f"kept: {found}")
        else:
            ids.append(found.stem)
    folders = _prune_kept_files(ctx, older_than, dry_run) if kept_files else []
    if as_json:
        also = {"kept_files": folders} if kept_files else {}
        print_json({"dry_run": dry_run, "pruned": sorted(ids), **also})
    else:
        for what in (*folders, phrases.count(len(ids), "receipt")):
            print(f"{'would delete' if dry_run else 'deleted'} {printable(what)}")


def _prune_kept_files(ctx: typer.Context, before: datetime, dry_run: bool) -> list[str]:
    from router.engine.workspace.layout import kept_folders

    found = kept_folders(find_project(ctx.obj.directory), os.environ)
    old = [str(folder) for folder, made in found.items() if made < before.timestamp()]
    for folder in () if dry_run else old:
        shutil.rmtree(folder)
    return old


def _print_report(report: ReportData, format_: Format, project: Path) -> None:
    from receipts.reports import github, html, junit, markdown  # no other command needs these

    if format_ == "github":
        print(github.publish(report, project))
        return
    renderers: dict[Format, Callable[[ReportData], str]] = {
        "text": summary.render,
        "markdown": markdown.render,
        "junit": junit.render,
        "html": html.render,
    }
    sys.stdout.buffer.write(f"{renderers[format_](report)}\n".encode())  # whatever the locale


def _store(ctx: typer.Context) -> Store:
    """The project's store, found without loading the config, which may be broken."""
    return Store(find_project(ctx.obj.directory))


def _current_plans(config: Config | None, phase: str | None) -> tuple[str | None, list[str]]:
    """The phase's directory and current plans; or `phase` and no plans, if it is not here."""
    if phase is None or not (config and config.planning):
        return phase, []
    from router.gsd.plans import plans_of

    try:
        return plans_of(config, phase)
    except UsageError as error:
        if error.failure.kind != FailureKind.UNKNOWN_PHASE:
            raise
        return phase, []


def _readable(entries: Iterable[ReceiptOrError], unreadable: list[Failure]) -> Iterator[Receipt]:
    """The receipts among the entries. Each error is printed, and added to `unreadable`."""
    for entry in entries:
        if isinstance(entry, Receipt):
            yield entry
        else:
            explain(entry.failure)
            unreadable.append(entry.failure)


def _documents(receipts: Iterable[Receipt], unreadable: list[Failure]) -> dict[str, object]:
    return {
        "receipts": [receipt_document(receipt) for receipt in receipts],
        "unreadable": [failure.model_dump(mode="json") for failure in unreadable],
    }

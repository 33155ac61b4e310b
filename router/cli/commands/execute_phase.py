"""`modelbind execute-phase`: run a GSD phase, or preview it."""

from functools import partial
from typing import Annotated

import typer

from router import api
from router.cli.ask_lane import load_with_a_lane
from router.cli.common import (
    PROOF_HELP,
    AsJson,
    NoConfine,
    Writable,
    command_app,
    explain,
    print_json,
    say,
    widened,
)
from router.cli.views import phase_preview, phase_report
from router.cli.views.phase_progress import phase_progress
from router.config.settings import Proof
from router.engine.report import Report
from router.errors import FailureKind, UsageError

app = command_app()


def _flag(name: str, help: str) -> object:
    return typer.Option(name, help=help, show_default=False)


@app.command(epilog="Example: modelbind execute-phase 3 --dry-run")
def execute_phase(
    ctx: typer.Context,
    phase: Annotated[str, typer.Argument(help="Its number, or its directory's name.")],
    dry_run: Annotated[bool, _flag("--dry-run", "Only show what would run.")] = False,
    check: Annotated[bool, _flag("--check", "Add preflight to --dry-run.")] = False,
    mermaid: Annotated[bool, _flag("--mermaid", "Preview as a Mermaid graph.")] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", metavar="N", min=1, help="Plans at once.")
    ] = None,
    wave: Annotated[str | None, typer.Option(metavar="N", help="Only this wave.")] = None,
    plan: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this plan; may be repeated.")
    ] = None,
    gaps_only: Annotated[bool, _flag("--gaps-only", "Only plans with gap_closure.")] = False,
    barrier: Annotated[bool, _flag("--barrier", "Finish each wave before the next.")] = False,
    auto: Annotated[bool, _flag("--auto", "Let agents answer a plan's checkpoints.")] = False,
    lane: Annotated[str | None, typer.Option(metavar="L", help="For unpinned agents.")] = None,
    proof: Annotated[Proof | None, typer.Option(help=PROOF_HELP)] = None,
    writable: Writable = None,
    no_confine: NoConfine = False,
    no_verify: Annotated[bool, _flag("--no-verify", "Do not run the verifier.")] = False,
    allow_failing_base: Annotated[
        bool, _flag("--allow-failing-base", "Go on, untested, if the tests fail already.")
    ] = False,
    cross_ai: Annotated[
        bool | None, _flag("--cross-ai/--no-cross-ai", "Pipe plans to workflow.cross_ai_command.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a GSD phase's plans in parallel, then its verifier. Run it again to resume."""
    dry_run = dry_run or mermaid
    if check and not dry_run:
        raise UsageError(
            FailureKind.USAGE, "--check goes with --dry-run", fix="a real run always checks"
        )
    if mermaid and as_json:
        raise UsageError(
            FailureKind.USAGE, "--mermaid and --json both fill stdout", fix="choose one"
        )
    agents = ["gsd-executor"] if no_verify else ["gsd-executor", "gsd-verifier"]
    config = load_with_a_lane(ctx, agents, ask=not (dry_run or lane or cross_ai))
    execute = partial(
        api.execute_phase,
        widened(config, writable, no_confine),
        phase,
        jobs=jobs,
        wave=wave,
        plans=plan or (),
        gaps_only=gaps_only,
        barrier=barrier,
        auto=auto,
        lane=lane,
        proof=proof,
        verify=not no_verify,
        cross_ai=cross_ai,
        allow_failing_base=allow_failing_base,
    )
    if dry_run:
        report = execute(dry_run=True, check=check)
        _show_preview(report, as_json, mermaid)
    else:
        try:
            with phase_progress(config.environ) as watch:
                report = execute(watch=watch)
        except KeyboardInterrupt:
            say("all work so far is kept; run the same command again to resume")
            raise
        phase_report.summarize(report, to_stderr=as_json)
    if as_json:
        print_json(phase_report.document(report, config.environ), is_redacted=True)
    raise typer.Exit(report.exit_code)


def _show_preview(report: Report, as_json: bool, mermaid: bool) -> None:
    for notice in report.notices:
        say(f"note: {notice}")
    if not as_json:
        print(phase_preview.mermaid(report) if mermaid else phase_preview.text(report))
    if report.failure:
        explain(report.failure)

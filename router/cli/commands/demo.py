"""`modelbind demo`: the whole product, offline."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import command_app
from router.errors import Exit

app = command_app()

INTRODUCTION = """\
The CLIs are real: pinned copies of claude, codex and hermes, in a scratch home.
The model is scripted and answers on loopback, so nothing is sent out or billed.
"""
SERVED = "gpt-5.4-mini"


@app.command(epilog="Example: modelbind demo --clis .tools/bin")
def demo(
    clis: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder of the CLIs; by default, `make setup`'s."),
    ] = None,
) -> None:
    """Run a small phase on all three CLIs against a scripted model, then catch a swap."""
    import router
    from receipts.reports.text import show
    from router.cli.views.phase_progress import phase_progress
    from router.cli.views.phase_report import summarize
    from router.scripted import sample_project
    from router.scripted.provider import Step
    from router.scripted.stage import PINNED, pinned_programs, staged

    with staged(pinned_programs(clis or PINNED)) as stage:
        _say(INTRODUCTION, "$ cat modelbind.toml", sample_project.CONFIG)
        sample_project.lay_out_project(stage)
        stage.provider.play(sample_project.direct)
        _say("Two of the three plans name a model of their own.\n", "$ modelbind execute-phase 1")
        with phase_progress(stage.environ) as watch:
            report = router.execute_phase(stage.config(), "1", watch=watch)
        summarize(report)
        if report.exit_code:
            raise typer.Exit(report.exit_code)
        _say("\n$ git log --oneline --no-merges", stage.git("log", "--oneline", "--no-merges"))
        _say("\n$ modelbind receipts show")
        _say(*(f"{show(plan.receipt)}\n" for plan in report.plans if plan.receipt))

        _say(f"Now the provider answers with {SERVED}, and codex says nothing of it.\n")
        _say('$ modelbind run executor "Tidy up"')
        stage.provider.play([Step("Tidied.", served=SERVED)])
        swapped = router.dispatch(stage.config(), "executor", "Tidy up")
        _say(show(swapped.receipt), f"\nThat run exited {swapped.exit_code}.")
        raise typer.Exit(Exit.DONE if swapped.exit_code == Exit.WRONG_MODEL else Exit.FAILED)


def _say(*paragraphs: str) -> None:
    print(*paragraphs, sep="\n", flush=True)

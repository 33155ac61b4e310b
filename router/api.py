"""The public functions. The command line calls these too.

Each imports the runner or the engine when it is called, so that a preview loads neither.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import asdict

from receipts.records import Failure
from receipts.storage.store import Store
from router.config.loader import Config
from router.config.locations import find_project
from router.config.settings import Access, Proof
from router.events import Watch, ignore
from router.runs.prepare import refusal_receipt
from router.runs.preview import Preview, preview_run
from router.runs.request import Request, Run

if TYPE_CHECKING:
    from router.engine.report import Report


async def adispatch(
    config: Config,
    agent: str,
    prompt: str,
    *,
    model: str | None = None,
    parent_model: str | None = None,
    lane: str | None = None,
    effort: str | None = None,
    access: Access | None = None,
    proof: Proof | None = None,
    rehearse: bool = False,
    sandbox: bool = False,
    timeout: float | None = None,
    idle_timeout: float | None = None,
    transcript: str | Path | None = None,
    cwd: str | Path | None = None,
    attempt: int = 0,
    watch: Watch | None = None,
) -> Run:
    """Run one agent on its model, and store a receipt.

    A refusal or failure is not raised: check `exit_code`. Cancelling the call ends the agent and
    stores the receipt first. An option left at None takes its value from the config.

    Args:
        model: The model to use, whatever the config says.
        parent_model: The model that an agent bound to `inherit` takes.
        lane: The lane for an agent that is bound to no model.
        effort: The reasoning effort.
        access: What the agent may change.
        proof: `auto` watches the model traffic where it can, `wire` must, and `command` does not.
        rehearse: Start the CLI, but answer in the provider's place.
        sandbox: Give the CLI a temporary HOME.
        timeout: The longest run, in seconds.
        idle_timeout: The longest time without output, in seconds.
        transcript: A file for the CLI's redacted output.
        cwd: Where the agent works. By default, where the config was loaded.
        attempt: Which of dynamic routing's attempts this is, counted from 0.
        watch: Called with each event, in the event loop's thread.

    Raises:
        ValueError: An option has the wrong type, or is not one of its choices.
    """
    from router.runs.runner import run
    from router.system.cancellation import cancelled_once

    request = Request(
        agent=agent,
        prompt=prompt,
        model=model,
        parent_model=parent_model,
        lane=lane,
        effort=effort,
        access=access,
        proof=proof,
        rehearse=rehearse,
        sandbox=sandbox,
        timeout=timeout,
        idle_timeout=idle_timeout,
        transcript=transcript,
        cwd=cwd,
        attempt=attempt,
    )
    return await cancelled_once(run(config, request, watch or ignore))


def dispatch(
    config: Config,
    agent: str,
    prompt: str,
    *,
    model: str | None = None,
    parent_model: str | None = None,
    lane: str | None = None,
    effort: str | None = None,
    access: Access | None = None,
    proof: Proof | None = None,
    rehearse: bool = False,
    sandbox: bool = False,
    timeout: float | None = None,
    idle_timeout: float | None = None,
    transcript: str | Path | None = None,
    cwd: str | Path | None = None,
    attempt: int = 0,
    watch: Watch | None = None,
) -> Run:
    """The blocking form of `adispatch`. Ctrl-C cancels the run, then raises KeyboardInterrupt."""
    from router.system.cancellation import until_signalled

    work = adispatch(
        config,
        agent,
        prompt,
        model=model,
        parent_model=parent_model,
        lane=lane,
        effort=effort,
        access=access,
        proof=proof,
        rehearse=rehearse,
        sandbox=sandbox,
        timeout=timeout,
        idle_timeout=idle_timeout,
        transcript=transcript,
        cwd=cwd,
        attempt=attempt,
        watch=watch,
    )
    return until_signalled(work)


def preview(
    config: Config,
    agent: str,
    prompt: str,
    *,
    model: str | None = None,
    parent_model: str | None = None,
    lane: str | None = None,
    effort: str | None = None,
    access: Access | None = None,
    proof: Proof | None = None,
    rehearse: bool = False,
    sandbox: bool = False,
    timeout: float | None = None,
    idle_timeout: float | None = None,
    transcript: str | Path | None = None,
    cwd: str | Path | None = None,
    attempt: int = 0,
    check: bool = False,
) -> Preview:
    """The command that `dispatch` would run with these options. `check` adds preflight.

    Raises:
        ModelbindError: The refusal that the run would end with.
    """
    request = Request(
        agent=agent,
        prompt=prompt,
        model=model,
        parent_model=parent_model,
        lane=lane,
        effort=effort,
        access=access,
        proof=proof,
        rehearse=rehearse,
        sandbox=sandbox,
        timeout=timeout,
        idle_timeout=idle_timeout,
        transcript=transcript,
        cwd=cwd,
        attempt=attempt,
    )
    return preview_run(config, request, check=check)


async def aexecute_phase(
    config: Config,
    phase: str | int,
    *,
    jobs: int | None = None,
    wave: str | int | None = None,
    plans: Collection[str] = (),
    gaps_only: bool = False,
    barrier: bool = False,
    auto: bool = False,
    lane: str | None = None,
    proof: Proof | None = None,
    verify: bool = True,
    cross_ai: bool | None = None,
    allow_failing_base: bool = False,
    watch: Watch | None = None,
) -> "Report":
    """Run a GSD phase's plans and then its verifier, or resume an unfinished run of it.

    Once a plan has started, failures are in the report: check `exit_code`. Cancelling the call
    ends the agents, keeps their work and stores their receipts first.

    Args:
        phase: Its number, its slug or its directory's name.
        jobs: How many plans may run at once. By default, as the config says.
        wave: Run only this wave.
        plans: Run only these plans.
        gaps_only: Run only plans with `gap_closure: true`.
        barrier: Finish each wave before the next starts.
        auto: Let the agents answer their plans' checkpoints.
        lane: The lane for agents that are bound to no model.
        proof: `auto` watches the model traffic where it can, `wire` must, and `command` does not.
        verify: Run the verifier once every plan is done.
        cross_ai: Force or forbid `workflow.cross_ai_command`.
        allow_failing_base: Go on if the tests fail before any plan has run. Work is then merged
            as `untested` until they first pass.
        watch: Called with each event, in the event loop's thread.

    Raises:
        ModelbindError: A refusal that comes before any plan starts.
        ValueError: An option has the wrong type, or is not one of its choices.
    """
    from router.engine.execute import execute
    from router.gsd.source import PhaseOptions, PhaseSource
    from router.system.cancellation import cancelled_once

    options = PhaseOptions(
        jobs=jobs,
        wave=wave,
        plans=plans,
        gaps_only=gaps_only,
        barrier=barrier,
        auto=auto,
        lane=lane,
        proof=proof,
        verify=verify,
        cross_ai=cross_ai,
        allow_failing_base=allow_failing_base,
    )
    source = PhaseSource(config, str(phase), options)
    return await cancelled_once(execute(config, source, options, watch or ignore))


def execute_phase(
    config: Config,
    phase: str | int,
    *,
    jobs: int | None = None,
    wave: str | int | None = None,
    plans: Collection[str] = (),
    gaps_only: bool = False,
    barrier: bool = False,
    auto: bool = False,
    lane: str | None = None,
    proof: Proof | None = None,
    verify: bool = True,
    cross_ai: bool | None = None,
    allow_failing_base: bool = False,
    watch: Watch | None = None,
    dry_run: bool = False,
    check: bool = False,
) -> "Report":
    """The blocking form of `aexecute_phase`. Ctrl-C cancels the run, then raises KeyboardInterrupt.

    Args:
        dry_run: Change nothing, and report what would run. This needs no event loop.
        check: Add preflight to a dry run.
    """
    from router.engine.preview import preview_tasks
    from router.gsd.source import PhaseOptions, PhaseSource

    options = PhaseOptions(
        jobs=jobs,
        wave=wave,
        plans=plans,
        gaps_only=gaps_only,
        barrier=barrier,
        auto=auto,
        lane=lane,
        proof=proof,
        verify=verify,
        cross_ai=cross_ai,
        allow_failing_base=allow_failing_base,
    )
    if check and not dry_run:
        raise ValueError("'check' goes with 'dry_run'; a real run always checks")
    if dry_run:
        source = PhaseSource(config, str(phase), options, may_be_empty=True)
        return preview_tasks(config, source, options, check=check)
    from router.system.cancellation import until_signalled

    return until_signalled(
        aexecute_phase(config, phase, watch=watch, **asdict(options, recurse=False))
    )


def record_refusal(directory: Path, agent: str, failure: Failure, *, rehearse: bool) -> Run:
    """Store a receipt for a run whose config could not be loaded, so that the gate sees it."""
    receipt = refusal_receipt(Request(agent=agent, prompt="", rehearse=rehearse), failure)
    with suppress(OSError):  # the caller reports the refusal either way
        Store(find_project(directory)).save(receipt)
    return Run(receipt)

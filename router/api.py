"""The public functions. Their keywords are the fields of `Request` and of a phase's `Options`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from router.config.loader import Config
from router.runs.request import Request, Run

if TYPE_CHECKING:
    from router.engine.state import Report
    from router.events import Activity
    from router.runs.preview import Preview


def preview(
    config: Config, agent: str, prompt: str, *, check: bool = False, **options: Any
) -> "Preview":
    """The command that `dispatch` would run. Raises the refusal that it would end with."""
    from router.runs.preview import preview

    return preview(config, Request(agent=agent, prompt=prompt, **options), check=check)


def dispatch(
    config: Config,
    agent: str,
    prompt: str,
    *,
    watch: "Callable[[Activity], None] | None" = None,
    **options: Any,
) -> Run:
    """Run one agent and store its receipt, which holds any refusal or failure."""
    from router.runs.runner import run
    from router.system.signals import until_signalled

    return until_signalled(run(config, Request(agent=agent, prompt=prompt, **options), watch))


def execute_phase(
    config: Config,
    phase: str | int,
    *,
    dry_run: bool = False,
    watch: "Callable[[Report], None] | None" = None,
    **options: Any,
) -> "Report":
    """Run a GSD phase, or preview it. Raises only a refusal that comes before any plan starts."""
    from router.engine.state import Options

    if dry_run:
        from router.engine.preview import preview_phase

        return preview_phase(config, str(phase), Options(**options))
    from router.engine.execute import execute_phase

    return execute_phase(config, str(phase), Options(**options), watch)

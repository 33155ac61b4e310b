"""Environment variables for the processes that modelbind starts."""

from collections.abc import Mapping

Changes = Mapping[str, str | None]
"""New values by name. None unsets a variable."""

MARKER = "MODELBIND_RUNS"
"""Lists the ids of the runs that a process belongs to. Its descendants inherit it."""


def marked(environ: Mapping[str, str], run_id: str) -> dict[str, str]:
    """Add a run to the marker. Earlier ids stay, so that an outer run still finds its processes."""
    return {**environ, MARKER: " ".join([*environ.get(MARKER, "").split(), run_id])}


def with_changes(environ: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}

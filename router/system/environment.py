"""Environment variables for the processes that modelbind starts."""

from collections.abc import Mapping

Changes = Mapping[str, str | None]
"""New values by name. None unsets a variable."""

MARKER = "MODELBIND_RUNS"
"""Lists the markers of a process, such as its run's id. Its descendants inherit them."""


def marked(environ: Mapping[str, str], marker: str) -> dict[str, str]:
    """Add a marker. Earlier ones stay, so that an outer run still finds its processes."""
    return {**environ, MARKER: " ".join([*environ.get(MARKER, "").split(), marker])}


def with_changes(environ: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}

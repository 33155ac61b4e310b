"""A home for one run: links to the user's Hermes home, with hook consent of its own.

Nothing is copied. A copy of `auth.json` would take a rotated refresh token away from the real one.
"""

from pathlib import Path

from router.lanes.base import Launch
from router.lanes.hermes import settings as own

ALLOWLIST = "shell-hooks-allowlist.json"
# The run's sessions and logs, which hold its prompt, go when the run does.
_NOT_SHARED = (ALLOWLIST, "active_profile", "profiles", "sessions", "logs", "state.db")


def overlay(launch: Launch) -> tuple[Path, dict[Path, Path]]:
    """The run's HERMES_HOME, and its links. A profile keeps its place under the root."""
    root, home = own.root(launch), own.home(launch)
    new_root = launch.scratch / "hermes"
    new_home = new_root / home.relative_to(root)
    return new_home, _links(root, new_root) | _links(home, new_home)


def _links(real: Path, mirror: Path) -> dict[Path, Path]:
    if not real.is_dir():
        return {}
    # The lock is named after the unresolved path, so it is linked too, even before it exists.
    names = {"auth.json", "auth.lock", *(entry.name for entry in real.iterdir())}
    return {
        mirror / name: real.absolute() / name
        for name in sorted(names)
        if not name.startswith(_NOT_SHARED)
    }

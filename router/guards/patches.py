"""The files that a patch text changes."""

import re

_FILE = re.compile(
    r"^[ \t]*\*\*\*\s*(?:(?:Add|Update|Delete|Move)\s+File|Move\s+to):[ \t]*(\S.*)$", re.MULTILINE
)


def patched_files(patch: str) -> tuple[str, ...]:
    """For the `*** Begin Patch` format. A move is `Move to: NEW` or `Move File: OLD -> NEW`."""
    return tuple(name.strip() for line in _FILE.findall(patch) for name in line.split(" -> "))

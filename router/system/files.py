"""Looking at paths that someone else named, which may be missing, closed, huge or a loop."""

import os
from contextlib import suppress
from pathlib import Path

_READ_CHARACTERS = 1024 * 1024


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def small_text(path: Path) -> str:
    """The start of a regular file, or "" if there is none to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_READ_CHARACTERS).replace("\0", "").strip()
    return ""

"""Read and copy files that someone else named, which may be missing, huge or a loop of links."""

import hashlib
import os
import shutil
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


def file_hash(path: Path) -> str:
    """The SHA-256 of a regular file, or "" if there is none."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def short_hash(text: str, size: int = 8) -> str:
    """Some hex digits that stand for `text` in a file's name."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:size]


def copy(source: Path, target: Path) -> None:
    """Copy a file or a folder, if it exists, and make the target's parent folders."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    elif source.is_file() and source.resolve() != target.resolve():
        target.unlink(missing_ok=True)  # never write through a link
        shutil.copy2(source, target)

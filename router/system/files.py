"""Read and copy files that someone else named, which may be missing, huge or a loop of links."""

import hashlib
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_READ_CHARACTERS = 1024 * 1024
_HUGE_BYTES = 32 * 2**20


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def small_text(path: Path) -> str:
    """The start of a regular file, or "" if there is none to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_READ_CHARACTERS).replace("\0", "").strip()
    return ""


def is_huge(path: Path) -> bool:
    """Whether a file is too large to be read whole."""
    return path.stat().st_size > _HUGE_BYTES


def file_hash(path: Path) -> str:
    """The SHA-256 of a regular file, or "" if there is none.

    A huge file is told by its size and time of modification, both of which `copy` keeps.
    """
    if not path.is_file():
        return ""
    stat = path.stat()
    content = f"{stat.st_size} {stat.st_mtime_ns}".encode() if is_huge(path) else path.read_bytes()
    return hashlib.sha256(content).hexdigest()


def found_in(path: Path, texts: Collection[str]) -> set[str]:
    """Those of `texts` that a regular file holds. It may be binary, and of any size."""
    if not texts or path.is_symlink() or not path.is_file():
        return set()
    wanted = {text: text.encode(errors="surrogateescape") for text in texts}
    overlap, window = max(map(len, wanted.values())), b""
    found: set[str] = set()
    with path.open("rb") as file:
        while chunk := file.read(_READ_CHARACTERS):
            window = window[-overlap:] + chunk
            found.update(text for text, data in wanted.items() if data in window)
    return found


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

"""A run's private folder, and the files that a command wants in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from router.lanes.base import Command


@contextmanager
def private_folder(path: Path) -> Iterator[Path]:
    path.mkdir(mode=0o700)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def write_command_files(command: Command) -> None:
    for path, content in command.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8", newline="")
    for path, target in command.links.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)

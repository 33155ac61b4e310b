"""Match paths against the files, folders and `*` patterns that a task lists."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from attrs import frozen

from router.system.files import real


def covers(entry: str, path: str) -> bool:
    """Whether an entry of `Task.files` names `path`. Brackets are literal, as in `[id].tsx`."""
    if "*" in entry:
        pattern = re.sub(r"([\[?])", r"[\1]", entry).replace("**/", "*")
        return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")
    return entry in (path, ".") or path.startswith(f"{entry}/")


@frozen
class _Entry:
    text: str
    start: Path
    """Its parts before the first that has a `*`."""
    place: Path
    """Where those lie on disk."""

    def spelling(self, path: Path) -> str | None:
        is_under = path.is_relative_to(self.place)
        return (self.start / path.relative_to(self.place)).as_posix() if is_under else None


@frozen
class ListedFiles:
    """A task's entries, placed in its workspace. The paths that it is asked about are resolved."""

    _entries: tuple[_Entry, ...] = ()

    @classmethod
    def in_folder(cls, folder: Path, entries: Iterable[str]) -> "ListedFiles":
        """Links are followed now, so one that the agent makes later adds nothing to the list."""
        placed: list[_Entry] = []
        for text in entries:
            start = Path(*takewhile(lambda part: "*" not in part, Path(text).parts))
            path = folder / start
            with suppress(ValueError):  # no file can have that name
                places = {real(path), real(path.parent) / path.name}  # a link counts itself too
                placed += (_Entry(text, start, place) for place in places)
        return cls(tuple(placed))

    def __bool__(self) -> bool:
        return bool(self._entries)

    def name_of(self, path: Path) -> str | None:
        """The path as the task would spell it, or None if it is not listed."""
        names = ((entry.text, entry.spelling(path)) for entry in self._entries)
        return next((name for text, name in names if name and covers(text, name)), None)

    def reaches(self, path: Path) -> bool:
        """Whether the path is listed, or is a folder that may hold something that is."""
        for entry in self._entries:
            name, before_star = entry.spelling(path), entry.text.partition("*")[0]
            if entry.place.is_relative_to(path) or (name and f"{name}/".startswith(before_star)):
                return True
        return self.name_of(path) is not None

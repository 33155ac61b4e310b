"""Tell which absolute paths in a plan lead into the project, on any machine."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from attrs import frozen

from router.config.locations import PLANNING
from router.system.files import real

_HOME = r"~[a-z]{0,32}|\$HOME|\$\{HOME\}|\$(?:env:)?USERPROFILE|%USERPROFILE%"
_START = re.compile(
    r"(?:(?<![\w./\\~$)}*\]-])|(?<=file://)|(?<=\s-[A-Za-z])|(?<=:-))"
    rf"""(?:(?:{_HOME})(?="?[\\/])|[A-Za-z]:(?=[\\/])|[\\/]{{2}}wsl|/(?=[^\s/]))"""
)
_WORD = r"""(?:\\[ ()'&]|(?<=/)"[^"\n]{1,200}"|(?<=/)'[^'\n]{1,200}'|[^\s"'`;&|<>(),]){0,400}"""
_UNQUOTED = re.compile(_WORD)
_AFTER_QUOTE = {q: re.compile(rf"[^{q}\n]{{0,400}}(?:{q}(?=/){_WORD})?") for q in "\"'"}
_AFTER_CD = re.compile(r"""(?:(?! \d>)[^"'`;&|<>()#\n]){0,400}(?<!\s)""")
_PART = re.compile(r"(?:\\[ ()'&]|[^\\/])+")
_DRIVE = r"(?:[a-z]:|/(?:mnt/|cygdrive/)?[a-z](?=/)|/wsl[^/]*/[^/]+)"
_USER = rf"(?:{_HOME}|/root|{_DRIVE}?/(?:users|home)/[^/]+)(?![^/])"
_PERSONAL = re.compile(rf"(?i){_USER}|{_DRIVE}|/(?:volumes/[^/]+)|(?=/workspaces?\b|/app\b)")
_SHARED = re.compile(r"(?i)(?:/usr/src|/var/www|/(?:opt|srv|mnt|media|data|code|projects?))\b")
_SYSTEM = re.compile(r"/(?:etc|usr|dev|proc|sys|(?:private/|var/)?tmp|var/(?:log|folders))\b")
_NOT_FOR_PROJECTS = re.compile(
    r"(?i)/(?:\.(?:config|local|cache|claude|codex)/|library/|appdata/|program files|windows/)"
)
_WORKTREES = re.compile(r"(?:/\.\w+/|/\.)worktrees/[^/]+")
_TELLING = re.compile(r"[\\/]\.planning|worktrees[\\/]")
_MAX_PATHS = 2000


@frozen
class Spelled:
    """An absolute path in a text."""

    start: int
    parts: tuple[str, ...]
    ends: tuple[int, ...]
    """Where each part ends in the text."""
    lead: str
    is_entered: bool
    """A `cd` goes there."""

    def prefix(self, length: int | None = None) -> str:
        return self.lead + "/".join(self.parts[:length])

    def rest(self, length: int) -> str:
        return "/".join(self.parts[length:])


class ProjectPaths:
    """Finds the project's folder in one plan's paths.

    It goes by this machine's path, then by the folder's name or its `.planning`. A plan with none
    of those has one more chance: the folder that holds the project's files, or that it enters.
    """

    def __init__(
        self, project: Path, file: str, text: str, listed: Sequence[str], commands: Sequence[str]
    ) -> None:
        self.project, self._file, self._text = project, file, text
        self._listed, self._commands = listed, commands
        self._own = {project.as_posix(), real(project).as_posix()}

    def roots_in(self, text: str) -> Iterator[tuple[int, int, int]]:
        """For each path into the project: its start, the end of the project's part, and its end."""
        position = 0
        for readings in self._paths(text):
            for path in readings if readings[0].start >= position else ():
                if length := self._root_length(path):
                    position = path.ends[length - 1]
                    yield path.start, position, path.ends[-1]
                    break

    def relative(self, entry: str) -> str:
        """A path relative to the project, or as it is if it leads elsewhere."""
        for start, end, _ in self.roots_in(f'"{entry}"'):
            if start == 1:
                return entry[end - 1 :].lstrip("/") or "."
        return entry

    def _paths(self, text: str) -> Iterator[list[Spelled]]:
        """The ways to read each path. One with spaces may go on past the first."""
        for match in islice(_START.finditer(text), _MAX_PATHS):
            start = match.start()
            before = text[max(0, start - 40) : start]
            if re.search(r"""(?:\$\w+|[)}])"$""", before):  # as in "$DIR"/app
                continue
            is_entered = bool(re.search(r"""\b(?:cd|pushd) +(?:/d +|-- +)?\\?["']?$""", before))
            longer = _AFTER_QUOTE.get(before[-1:], _AFTER_CD if is_entered else None)
            found = [pattern.match(text, start) for pattern in (longer, _UNQUOTED) if pattern]
            spellings = [one[0] for one in found if one]
            spellings += [own for own in self._own if _starts_with(text, start, own)]
            if readings := [_spelled(one, start, is_entered) for one in spellings if one[1:]]:
                yield readings

    def _root_length(self, path: Spelled) -> int | None:
        """How many of the path's parts name the project's folder, or a worktree of it."""
        length = (
            self._length_among(path, self._own)
            or self._length_among(path, self._roots)
            or self._named_length(path, self._names)
        )
        if not length:
            return None
        worktree = _WORKTREES.match(f"/{path.rest(length)}")
        return length + (worktree[0].count("/") if worktree else 0)

    @staticmethod
    def _length_among(path: Spelled, roots: set[str]) -> int | None:
        lengths = range(len(path.parts), 0, -1)
        return next((length for length in lengths if path.prefix(length) in roots), None)

    @cached_property
    def _names(self) -> set[str]:
        return {root.rpartition("/")[2].lower() for root in self._own | self._roots}

    @cached_property
    def _roots(self) -> set[str]:
        """The project's other folders, as far as the plan shows them."""
        used = [*self._commands, *(f'"{entry}"' for entry in self._listed)]
        paths = [path for text in used for readings in self._paths(text) for path in readings]
        lines = (line for line in self._text.splitlines() if _TELLING.search(line))
        mentioned = [readings[-1] for readings in self._paths("\n".join(lines))]
        roots = {
            path.prefix(at)
            for path in (*paths, *mentioned)
            for at in _lengths(path)
            if path.parts[at : at + 1] == (PLANNING,) or _WORKTREES.match(f"/{path.rest(at)}")
        }
        roots = set(filter(self._may_be_project, roots))
        names = {own.rpartition("/")[2].lower() for own in self._own}
        is_known = (
            self._length_among(path, self._own | roots) or self._named_length(path, names)
            for path in paths
        )
        if any(is_known):
            named = ((path, self._named_length(path, names)) for path in paths)
            return roots | {path.prefix(length) for path, length in named if length}
        guesses = Counter(filter(None, map(self._guess, paths)))
        likely = [root for root, _ in guesses.most_common() if self._may_be_project(root)]
        # `cd ROOT/new-folder` looks like a root too.
        return roots | set(sorted(r for r in likely if f"{likely[0]}/".startswith(f"{r}/"))[:1])

    def _named_length(self, path: Spelled, names: set[str]) -> int | None:
        lengths = [at for at in _lengths(path) if path.parts[at - 1].lower() in names]
        inside = [at for at in lengths if not path.rest(at) or self._holds(path.parts[at])]
        return next(iter(inside or lengths), None)

    def _guess(self, path: Spelled) -> str | None:
        lengths = _lengths(path)
        if not lengths or path.parts[lengths[0] - 1].startswith("."):  # some tool's own folder
            return None
        for length in lengths:
            if self._holds(path.rest(length)):
                return path.prefix(length)
        return path.prefix() if path.is_entered and _PERSONAL.match(path.prefix()) else None

    def _holds(self, path: str) -> bool:
        """Whether the project has this file or folder, or will have."""
        is_listed = path in self._listed_folders
        return bool(path) and (is_listed or os.path.lexists(f"{self.project}/{path}"))

    @cached_property
    def _listed_folders(self) -> set[str]:
        splits = (entry.split("/") for entry in self._listed if not _START.match(entry))
        return {"/".join(parts[:end]) for parts in splits for end in range(1, len(parts[:30]) + 1)}

    def _may_be_project(self, root: str) -> bool:
        """Not if it is a folder on this machine that lacks the plan."""
        # os.path, because Path raises on a name that is too long or a folder that is closed.
        folder = re.sub(rf"^(?:{_HOME})", lambda _: os.path.expanduser("~"), root)  # noqa: PTH111
        return not os.path.isdir(folder) or os.path.lexists(f"{folder}/{self._file}")  # noqa: PTH112


def is_machine_path(word: str) -> bool:
    """Whether a word is a path in a home, on a drive or in a system's folder, and not a route."""
    path = word.replace("\\", "/")
    is_system = re.match(r"/(?:etc|var|opt|srv|mnt|Volumes|Library|Applications)/", path)
    is_personal = re.match(
        rf"(?:{_HOME})(?:/|$)|[A-Za-z]:/|/(?:Users|home|root)/|/[a-z]/Users/", path
    )
    return bool(is_system or is_personal)


def _starts_with(text: str, start: int, folder: str) -> bool:
    after = text[start + len(folder) : start + len(folder) + 1]
    return text.startswith(folder, start) and not re.match(r"[\w.+@-]", after)


def _spelled(written: str, start: int, is_entered: bool) -> Spelled:
    found = [part for part in _PART.finditer(written) if part[0].strip("\"'")]
    parts = tuple(re.sub(r"""\\(.)|^["']|["']$""", r"\1", part[0]) for part in found)
    ends = tuple(start + part.end() for part in found)
    return Spelled(start, parts, ends, "/" if written[0] in "/\\" else "", is_entered)


def _depth(path: Spelled) -> int | None:
    """How many parts name a home, a drive or the like. None where no project would be."""
    spelled = path.prefix()
    base = _PERSONAL.match(spelled) or _SHARED.match(spelled)
    if not base:
        return 1 if path.is_entered and not _SYSTEM.match(spelled) else None
    if _NOT_FOR_PROJECTS.match(spelled, base.end()) and "worktrees/" not in spelled:
        return None
    return len(list(filter(None, base[0].split("/"))))


def _lengths(path: Spelled) -> range:
    """How many of a path's parts could name a project's folder."""
    depth = _depth(path)
    return range(0) if depth is None else range(depth + 1, len(path.parts) + 1)

"""A tool call in no lane's terms, the steps that it would take, and a guard's answer."""

import re
from pathlib import Path

from attrs import frozen

from router.system.files import real

UNKNOWN = "\ue000"
"""Stands in a word for text that is known only once the command runs."""
FAILED = "guard-failure"
"""The name under which a call is denied when no guard could judge it."""
_PATH_MAX = 4096


class UnreadableCallError(ValueError):
    """What a call would do cannot be told, so it is denied."""


@frozen(kw_only=True)
class ToolCall:
    tool: str
    cwd: Path
    shell: str = ""
    moves_shell: bool = False
    """A `cd` in it lasts, and the next payload will not say so."""
    hides_input: bool = False
    """What the agent later types into this process never comes to the hook."""
    typed: str = ""
    """Input for a running process, which may or may not be a shell."""
    code: str = ""
    """A program in Python or another scripting language."""
    job: str = ""
    """A command for a scheduler to run later."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    content: str = ""
    """What is written, or the patch."""
    mcp: bool = False
    acts: bool = False
    """It changes something that the other fields do not show."""
    classified: bool = True


@frozen(kw_only=True)
class Action:
    """One program that would start, or with no `argv` a bare use of files."""

    cwd: Path
    argv: tuple[str, ...] = ()
    stdin: str = ""
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    removes: tuple[Path, ...] = ()
    """Unlike a write, a removal does not follow a link."""

    @property
    def program(self) -> str:
        return program_name(self.argv[0]) if self.argv else ""

    @property
    def changes(self) -> list[Path]:
        """Where its writes and removals really land."""
        return [*map(real, self.writes), *(real(path.parent) / path.name for path in self.removes)]


@frozen
class Denial:
    guard: str
    reason: str
    """Why, and what to do instead."""

    def __str__(self) -> str:
        return f"Denied by modelbind ({self.guard}): {self.reason}".replace(UNKNOWN, "*")


def program_name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def locate(word: str, cwd: Path) -> Path:
    """A path that starts with unknown text could be anywhere, so it is put in no real folder."""
    word = word.replace("\0", "") if len(word) + len(str(cwd)) < _PATH_MAX else UNKNOWN
    return Path("/", word) if word.startswith(UNKNOWN) else cwd / word


def expand_home(word: str, home: str) -> str:
    return home + word[1:] if word == "~" or word.startswith("~/") else word


_FILE = re.compile(
    r"^[ \t]*\*\*\*\s*(?:(?:Add|Update|Delete|Move)\s+File|Move\s+to):[ \t]*(\S.*)$", re.MULTILINE
)


def patched_files(patch: str) -> tuple[str, ...]:
    """For the `*** Begin Patch` format. A move is `Move to: NEW` or `Move File: OLD -> NEW`."""
    return tuple(name.strip() for line in _FILE.findall(patch) for name in line.split(" -> "))

"""The guards' values: a tool call, the actions that it would take, and a denial."""

import re
import unicodedata
from pathlib import Path

from attrs import frozen

from router.system.files import real

UNKNOWN = "\ue000"
"""The placeholder, within a word, for text that is known only once the command runs."""
FAILED = "guard-failure"
"""The name under which a call is denied when no guard could judge it."""
_PATH_MAX = 4096
_PATCHED_FILE = re.compile(
    r"^[ \t]*\*\*\*\s*(?:(?:Add|Update|Delete|Move)\s+File|Move\s+to):[ \t]*(\S.*)$", re.MULTILINE
)


class UnreadableCallError(ValueError):
    """The guards cannot tell what a call would do, so it is denied."""


@frozen(kw_only=True)
class ToolCall:
    """One tool call, as each lane translates it from its CLI's hook payload."""

    tool: str
    cwd: Path
    shell: str = ""
    moves_shell: bool = False
    """A `cd` in the command lasts into later calls, whose payloads do not show it."""
    hides_input: bool = False
    """The CLI runs no hook for what the agent later types into this process."""
    typed: str = ""
    """Input for a running process, which may or may not be a shell."""
    code: str = ""
    """A program in Python or another scripting language."""
    job: str = ""
    """A command for a scheduler to run later."""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    content: str = ""
    """The text that is written, or the patch."""
    mcp: bool = False
    has_other_effects: bool = False
    """The call changes something that the other fields do not show."""
    classified: bool = True
    """False for a tool that the lane does not know."""
    needs_approval: bool = False
    """The guards have passed the call once, and now the CLI asks whether it may go ahead."""
    approved: bool = False
    """The guards' answer to that."""


@frozen(kw_only=True)
class Action:
    """One program that a call would start. With no `argv`, a redirect or a file tool's access."""

    cwd: Path
    argv: tuple[str, ...] = ()
    stdin: str = ""
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    removes: tuple[Path, ...] = ()
    """Unlike a write, a removal does not follow a link."""
    shown: bool = True
    """False if what it reads cannot reach the agent, as in `grep -q` or `cat FILE | wc`."""

    @property
    def program(self) -> str:
        return program_name(self.argv[0]) if self.argv else ""

    @property
    def changes(self) -> list[Path]:
        """The paths that are written or removed, with links resolved."""
        return [*map(real, self.writes), *self.removed]

    @property
    def removed(self) -> list[Path]:
        """`removes`, with all links resolved but the last."""
        return [real(path.parent) / path.name for path in self.removes]


@frozen
class Denial:
    guard: str
    reason: str
    """Why, and what to do instead."""

    def __str__(self) -> str:
        return f"Denied by modelbind ({self.guard}): {self.reason}".replace(UNKNOWN, "*")


def program_name(word: str) -> str:
    """A command's name in lower case, without its folder or `.exe`."""
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def locate(word: str, cwd: Path) -> Path:
    """The absolute path for a word. One that starts with unknown text is put in no real folder."""
    word = word.replace("\0", "") if len(word) + len(str(cwd)) < _PATH_MAX else UNKNOWN
    return Path("/", word) if word.startswith(UNKNOWN) else cwd / word


def fold_case(path: Path | str) -> str:
    """One spelling for all those that a volume such as macOS's takes for the same path."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def expand_home(word: str, home: str) -> str:
    return home + word[1:] if word == "~" or word.startswith("~/") else word


def patched_files(patch: str) -> tuple[str, ...]:
    """The files that a `*** Begin Patch` text changes, with both names of a moved file."""
    lines = _PATCHED_FILE.findall(patch)
    return tuple(name.strip() for line in lines for name in line.split(" -> "))

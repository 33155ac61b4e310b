"""Follow the variables of a sourced file, so that printing one counts as reading the file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import define, field

from router.guards.programs.arguments import split
from router.guards.tool_call import UNKNOWN, program_name
from router.system.files import small_text

_MARK = re.compile(r"\ue003(\d{1,6})\ue003")
_ASSIGNED = re.compile(r"^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)=", re.MULTILINE)


@define
class SourcedFiles:
    """The value of such a variable is unknown text, marked with the number of its file."""

    _files: dict[str, Path] = field(factory=dict)

    def load(self, path: Path) -> dict[str, str]:
        """The variables that the file sets, and a nameless one for any that cannot be told."""
        number = str(len(self._files))
        self._files[number] = path
        names = (number + UNKNOWN, *_ASSIGNED.findall(small_text(path)))
        return dict.fromkeys(names, f"{UNKNOWN}\ue003{number}\ue003")

    def printed_by(self, argv: Sequence[str], variables: Mapping[str, str]) -> list[Path]:
        """The files whose variables the command would print."""
        numbers = _MARK.findall(" ".join(_printed_values(argv, variables))) if self._files else ()
        return [path for number, path in self._files.items() if number in numbers]


def unmarked(word: str) -> str:
    return _MARK.sub("", word)


def _printed_values(argv: Sequence[str], variables: Mapping[str, str]) -> Sequence[str]:
    program, arguments = program_name(argv[0]), split(argv[1:])
    declares = program in ("export", "declare", "typeset")
    if program in ("echo", "printf"):
        return argv[1:]
    if arguments.operands and (program == "printenv" or (declares and arguments.has("-p"))):
        return [variables.get(name, "") for name in arguments.operands]
    lists_all = program in ("env", "printenv") or (declares and not arguments.operands)
    return list(variables.values()) if lists_all or tuple(argv) == ("set",) else ()

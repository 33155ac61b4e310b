"""Split a command's arguments into options and operands."""

from collections.abc import Callable, Sequence

from attrs import frozen


@frozen
class Arguments:
    """A split command line. Option names are asked for as one string, such as `"-o --output"`."""

    options: tuple[tuple[str, str], ...]
    operands: tuple[str, ...]

    def has(self, names: str) -> bool:
        return bool(self.values(names))

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted]


def split(
    words: Sequence[str], valued: str | Callable[[str], bool] = "", *, leading: bool = False
) -> Arguments:
    """Split `words`. `valued` lists the options that take a value, with spaces between them.

    With `leading`, the first operand ends the options. getopt and argparse would refuse or
    misplace the options that are not listed.
    """
    takes_value = valued if callable(valued) else set(valued.split()).__contains__
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands.extend(rest)
        elif word == "-" or not word.startswith("-"):
            operands.extend([word, *rest] if leading else [word])
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, next(rest, "") if not equals and takes_value(name) else value))
        else:
            for end, letter in enumerate(word[1:], 2):
                if takes_value(name := f"-{letter}"):
                    value = word[end:].removeprefix("=") if word[end:] else next(rest, "")
                    options.append((name, value))
                    break
                options.append((name, ""))
    return Arguments(tuple(options), tuple(operands))

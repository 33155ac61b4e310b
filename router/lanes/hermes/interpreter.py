"""Find the Python that runs an installed Hermes, and start `launcher.py` in it."""

import re
import shlex
import shutil
from pathlib import Path

from attrs import field, frozen

from router.lanes.base import Launch
from router.system.files import small_text

LAUNCHER = Path(__file__).with_name("launcher.py")
_MOST_WRAPPERS = 4

_PYTHON = r"""python[\d.]*["']?(?:[ \t]+-[BEIOPSsu]+)*"""
_PYTHON_SHEBANG = re.compile(rf"#!.*[/ ]{_PYTHON}\s*")
_SHELL_SHEBANG = re.compile(r"#!.*[/ ](?:ba|da)?sh(?:[ \t]+-[eu]+)?\s*")
# The line of a shell script that passes its arguments on. pip spells `exec` with quotes.
_HANDOVER = re.compile(r"""^[ \t]*(?:(?:exec|'''exec')[ \t]+)?([^#\s].*)"\$@"[ \t]*$""", re.M)
_PYTHON_AND_SCRIPT = re.compile(rf"""(.*\b{_PYTHON})[ \t]+(?=["'/$~])""")
_PROGRAM = re.compile(r"""(["']?)(~|\$HOME|\$\{HOME\}|)(/[^"'$`\\]*?)\1(?=[ \t])""")


@frozen
class Starter:
    """The words to start in place of a program, and the files that they need."""

    words: tuple[str, ...] = ()
    files: dict[Path, str] = field(factory=dict, repr=False)


def starter(launch: Launch, prompt_file: Path) -> Starter:
    """Return what starts Hermes through the launcher. It is empty if no interpreter is found."""
    found = shutil.which(Path(launch.program).expanduser(), path=launch.environ.get("PATH"))
    launcher = (str(LAUNCHER), str(prompt_file))
    return _starter(launch, Path(found).absolute(), launcher, 0) if found else Starter()


def _starter(launch: Launch, program: Path, launcher: tuple[str, ...], depth: int) -> Starter:
    script = small_text(program)
    shebang = script.partition("\n")[0]
    interpreter = shebang.removeprefix("#!").split()
    if _PYTHON_SHEBANG.fullmatch(shebang):
        return Starter((*interpreter, *launcher, str(program)))
    # A wrapper may set variables or add arguments, so a copy of it runs, with one line changed.
    # The copy keeps the wrapper's `$0`, but it cannot keep its BASH_SOURCE.
    can_copy = _SHELL_SHEBANG.fullmatch(shebang) and "BASH_SOURCE" not in script
    if not (can_copy and depth < _MOST_WRAPPERS and (lines := list(_HANDOVER.finditer(script)))):
        return Starter()
    start, command = lines[-1].start(1), lines[-1][1]
    if python := _PYTHON_AND_SCRIPT.match(command):
        inner = Starter(launcher)
        start = end = start + python.end()
    elif named := _PROGRAM.match(command):
        target = Path(f"{launch.home if named[2] else ''}{named[3]}")
        inner, end = _starter(launch, target, launcher, depth + 1), start + named.end()
    else:
        return Starter()
    if not inner.words:
        return inner
    copy = launch.scratch / f"wrapper-{depth}.sh"
    changed = f"{script[:start]}{shlex.join(inner.words)} {script[end:]}\n"
    words = (*interpreter, "-c", f". {shlex.quote(str(copy))}", str(program))
    return Starter(words, {**inner.files, copy: changed})

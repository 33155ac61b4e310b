"""How text reaches a CLI whole: prompts, and variables for its tool commands."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from router.lanes.adapter import Launch

# claude takes a leading slash for a command, and Hermes attaches a leading image path.
_SPECIAL_START = re.compile(r"""\s*["']?(?:/|~|\.\.?/|file://)""")


def deliver(launch: Launch, *, fits: Callable[[str], bool]) -> tuple[str, dict[Path, str]]:
    """The text to hand to the CLI, and the file that holds the prompt if it does not fit."""
    prompt = f"{launch.prompt}\n\n{launch.rules}" if launch.rules else launch.prompt
    if fits(prompt):
        return f"Your task:\n{prompt}" if _SPECIAL_START.match(prompt) else prompt, {}
    path = launch.scratch / "prompt.md"
    size = len(prompt.encode())
    pointer = f"Your task is in the file {path} ({size} bytes). Read all of it, then do it."
    return pointer, {path: prompt}


def restoring_script(
    variables: Mapping[str, str | None], hook_variable: str, theirs: Mapping[str, str]
) -> str:
    """For a CLI to source before each tool command, as the file that `hook_variable` names."""
    earlier = theirs.get(hook_variable)
    lines = [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in {**variables, hook_variable: earlier}.items()
    ]
    return "\n".join([*lines, f". {shlex.quote(earlier)}\n" if earlier else ""])

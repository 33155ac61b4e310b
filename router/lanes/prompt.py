"""The prompt as a CLI receives it: with the project's rules, and in a file if it is too long."""

import os
import re
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from router.errors import BadDataError, FailureKind
from router.lanes.base import Launch
from router.lanes.hook_support import HookSupport
from router.system.files import is_huge, real, small_text
from router.system.git import checkout_root

PROMPT_FILE = "prompt.md"
RULE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
# Longer rules are passed by path, so that they do not crowd out the task.
INLINE_BYTES = 32 * 1024
_IMPORT = re.compile(r"(?<!\S)@\S+\.md\b")
# claude takes a leading slash for a command, and Hermes attaches a leading image path.
_SPECIAL_START = re.compile(r"""\s*["']?(?:/|~|\.\.?/|file://)""")


def deliver(launch: Launch, *, fits: Callable[[str], bool]) -> tuple[str, dict[Path, str]]:
    """Return the text for the CLI, and the file to write if the prompt does not fit."""
    prompt = f"{launch.prompt}\n\n{launch.rules}" if launch.rules else launch.prompt
    if fits(prompt):
        return f"Your task:\n{prompt}" if _SPECIAL_START.match(prompt) else prompt, {}
    return in_file(launch, prompt)


def in_file(launch: Launch, prompt: str) -> tuple[str, dict[Path, str]]:
    """Return a short text that sends the agent to the prompt's file, and that file."""
    path = launch.scratch / PROMPT_FILE
    size = len(prompt.encode())
    pointer = f"Your task is in the file {path} ({size} bytes). Read all of it, then do it."
    return pointer, {path: prompt}


def missed_rules(hooks: HookSupport, cwd: Path) -> str:
    """Return prompt text with the project's rule files that this CLI would not load by itself."""
    cwd = real(cwd)
    root = checkout_root(cwd)
    folders = list(accumulate(cwd.relative_to(root).parts, Path.joinpath, initial=root))
    candidates = (folder / name for folder in folders for name in RULE_FILES)
    present = list(filter(os.path.isfile, candidates))
    if huge := next(filter(is_huge, present), None):  # a CLI would read it whole
        message = f"{huge} is too large to be a file of rules"
        raise BadDataError(FailureKind.BAD_PROMPT, message, fix="shorten or remove it")
    known = {"", *map(small_text, hooks.rule_files(folders) if present else ())}
    sections, room = [], INLINE_BYTES
    for path in present:
        # A link to anything but the checkout's own Markdown could send a secret to the provider.
        target = real(path)
        rules = small_text(path) if target.is_relative_to(root) and target.suffix == ".md" else ""
        if rules in known or rules.removeprefix("@").removeprefix("./") in RULE_FILES:
            continue
        known.add(rules)
        if (size := len(rules.encode())) <= room:
            room -= size
            sections.append(f"Follow the project's rules, from {path}:\n\n{rules}")
            if _IMPORT.search(rules):  # only a CLI that loads the file itself expands imports
                sections.append("Each @FILE above is part of those rules: read it first.")
        else:
            sections.append(f"Read the project's rules in {path} first, and follow them.")
    return "\n\n".join(sections)

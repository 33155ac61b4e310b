"""The project's rule files that a CLI would miss, so that every lane works under the same rules."""

import os
import re
from itertools import accumulate
from pathlib import Path

from router.checkouts import find_checkout
from router.lanes.hooking import Hooks
from router.paths import real, small_text

NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
# Rules can travel in an argument, which Linux limits to 128 KiB. Past this, the file is named.
INLINE_BYTES = 32 * 1024
_IMPORT = re.compile(r"(?<!\S)@\S+\.md\b")


def missed_rules(hooks: Hooks, cwd: Path) -> str:
    cwd = real(cwd)
    root = checkout.root if (checkout := find_checkout(cwd)) else cwd
    folders = list(accumulate(cwd.relative_to(root).parts, Path.joinpath, initial=root))
    present = list(filter(os.path.isfile, (folder / name for folder in folders for name in NAMES)))
    known = {"", *map(small_text, hooks.rule_files(folders) if present else ())}
    sections, room = [], INLINE_BYTES
    for path in present:
        # A link to anything but the checkout's own Markdown could send a secret to the provider.
        target = real(path)
        rules = small_text(path) if target.is_relative_to(root) and target.suffix == ".md" else ""
        if rules in known or rules.removeprefix("@").removeprefix("./") in NAMES:
            continue
        known.add(rules)
        if (size := len(rules.encode())) <= room:
            room -= size
            sections.append(f"Follow the project's rules, from {path}:\n\n{rules}")
            if _IMPORT.search(rules):  # which only the CLI that owns the file would expand
                sections.append("Each @FILE above is part of those rules: read it first.")
        else:
            sections.append(f"Read the project's rules in {path} first, and follow them.")
    return "\n\n".join(sections)

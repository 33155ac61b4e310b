"""The project's rule files that a CLI would miss, so that every lane works under the same rules."""

from contextlib import suppress
from pathlib import Path

from router.guards.call import real
from router.guards.checkouts import find_checkout
from router.lanes.hooking import Hooks

NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
# Rules can travel in an argument, which Linux limits to 128 KiB. Past this, the file is named.
INLINE_BYTES = 32 * 1024
_READ_CHARACTERS = 1024 * 1024


def missed_rules(hooks: Hooks, cwd: Path) -> str:
    cwd = real(cwd)
    root = checkout.root if (checkout := find_checkout(cwd)) else cwd
    folders = [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(root)]
    known = {"", *map(_text, hooks.rule_files(folders))}
    sections, room = [], INLINE_BYTES
    for path in (folder / name for folder in folders for name in NAMES):
        # A link to anything but the checkout's own Markdown could send a secret to the provider.
        target = real(path)
        rules = _text(path) if target.is_relative_to(root) and target.suffix == ".md" else ""
        if rules in known or rules.removeprefix("@").removeprefix("./") in NAMES:
            continue
        known.add(rules)
        if (size := len(rules.encode())) <= room:
            room -= size
            sections.append(f"Follow the project's rules, from {path}:\n\n{rules}")
        else:
            sections.append(f"Read the project's rules in {path} first, and follow them.")
    return "\n\n".join(sections)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_READ_CHARACTERS).replace("\0", "").strip()
    return ""

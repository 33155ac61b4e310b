"""The files that a workspace needs from the user's checkout, and that git does not hold."""

import os

from router.lanes.prompt import RULE_FILES
from router.system.files import copy
from router.system.git import Tree, main_checkout

# A copy of one of these would still point into the user's checkout. Set-up makes them anew.
DEPENDENCY_FOLDERS = frozenset({"node_modules", ".venv", "venv"})
_CLAUDE_SETTINGS = ".claude/settings.local.json"


def provide_files(checkout: Tree, tree: Tree) -> list[str]:
    """Copy into a new clone the files that it needs and git does not hold. Returns them."""
    theirs = checkout.project
    # The project's rules and hooks hold whether or not they are committed.
    rules = [name for name in RULE_FILES if (theirs / name).is_file()] + _untracked_hooks(checkout)
    copied = provided_settings(checkout)
    copied += [path for path in rules if not os.path.lexists(tree.project / path)]
    for path in copied:
        copy(theirs / path, tree.project / path)
    return copied


def provide_claude_settings(checkout: Tree, tree: Tree) -> list[str]:
    """Claude Code looks for these in the main checkout, to which a clone does not lead."""
    source, path = main_checkout(checkout.root) / _CLAUDE_SETTINGS, _CLAUDE_SETTINGS
    if not source.is_file() or tree.top().git("ls-files", "--", path):
        return []
    copy(source, tree.root / path)
    return [tree.local(path)]


def _untracked_hooks(checkout: Tree) -> list[str]:
    """Such as Husky's `.husky/_`, where `core.hooksPath` names a folder of the checkout."""
    top = checkout.top()
    folder = top.ask("config", "--type=path", "core.hooksPath")
    if not folder or folder.startswith(("/", "..")):
        return []
    return list(map(checkout.local, top.fields("ls-files", "-z", "--others", "--", folder)))


def _included_files(checkout: Tree) -> list[str]:
    """The files that `.worktreeinclude` names and git ignores."""
    found = []
    for folder in dict.fromkeys((checkout.root, checkout.project)):
        if (folder / ".worktreeinclude").is_file():
            flags = ("-z", "--others", "--ignored", "--exclude-per-directory=.worktreeinclude")
            found += checkout.top().fields("ls-files", *flags, "--", str(folder))
    never = DEPENDENCY_FOLDERS | {".modelbind"}
    named = {checkout.local(path) for path in found if never.isdisjoint(path.split("/"))}
    return sorted(named - checkout.dirty().keys()) if named else []


def provided_settings(checkout: Tree) -> list[str]:
    """The ignored files that every workspace gets. The preview names them."""
    return _included_files(checkout)

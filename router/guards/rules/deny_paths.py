"""deny-paths: the files and folders that the user has put out of bounds."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from router.guards.policy import GuardPolicy
from router.guards.programs.file_access import PRINTERS, SEARCHERS
from router.guards.programs.git import git_command
from router.guards.tool_call import Action, ToolCall, expand_home, fold_case, locate
from router.system.files import real
from router.system.git import find_checkout

# Programs whose arguments are only text, or whose files are already in the action.
_ACCOUNTED_FOR = {"echo", "printf", "gh", *PRINTERS, *SEARCHERS}


def check(call: ToolCall, actions: Sequence[Action], policy: GuardPolicy) -> str | None:
    globs = [(entry, glob) for entry in policy.keys.deny_paths for glob in _globs(entry, policy)]
    for action in actions:
        for path in (*action.reads, *action.writes, *action.removes, *_path_arguments(action)):
            for spelling in {os.path.normpath(path), str(real(path))}:
                folded = fold_case(spelling)
                for entry, glob in globs:
                    if fnmatchcase(folded, glob) or fnmatchcase(folded, f"{glob}/*"):
                        return (
                            f"the user has put {entry} out of bounds, and this touches {spelling}. "
                            "Do without it, or say why you need it."
                        )
    return None


def _globs(entry: str, policy: GuardPolicy) -> Iterator[str]:
    """The absolute patterns for an entry. A relative one also applies in the run's worktree."""
    entry = expand_home(entry.strip(), str(policy.home)).removesuffix("/**")
    roots = {policy.project}
    own, main = find_checkout(policy.run_directory or policy.project), find_checkout(policy.project)
    if own and main:
        roots.add(own.root / policy.project.relative_to(main.root))
    for root in roots if entry else ():
        for form in {entry, entry.replace("**/", "")}:
            glob = Path(escape(str(root)), form)
            yield from {fold_case(os.path.normpath(glob)), fold_case(real(glob))}


def _path_arguments(action: Action) -> list[Path]:
    """The arguments that look like paths, for a program whose use of files is not known."""
    git = git_command(action)
    words = git.arguments.operands if git else action.argv[1:]
    if action.program in _ACCOUNTED_FOR:
        return []
    names = [word.rpartition("=")[2].removeprefix("@") for word in words]
    paths = [(name, locate(name, git.directory if git else action.cwd)) for name in names if name]
    return [path for name, path in paths if "/" in name or os.path.lexists(path)]
